"""A prediction, as users get it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mmseg_svl.imaging import drawing
from mmseg_svl.imaging.images import Picture
from mmseg_svl.imaging.masks import CUT
from mmseg_svl.imaging.postprocess import restore


@dataclass(frozen=True, eq=False)
class ShadowResult:
    """One image's prediction. The arrays have the size of the upright image."""

    image: np.ndarray = field(repr=False)  # RGB
    levels: np.ndarray = field(repr=False)  # the probability in 8 bits
    maps: dict[str, np.ndarray] = field(repr=False, default_factory=dict)  # the head's own, at the network's size
    valid: np.ndarray | None = field(repr=False, default=None)  # False where the image has no data, if anywhere

    @cached_property
    def mask(self) -> np.ndarray:
        """True where there is shadow."""
        return self.levels > CUT

    @cached_property
    def probability(self) -> np.ndarray:
        """float32, from 0 to 1."""
        return self.levels / np.float32(255)

    @property
    def shadow_ratio(self) -> float:
        """Of the pixels that have data. NaN if there are none."""
        total = self.mask.size if self.valid is None else np.count_nonzero(self.valid)
        return float(np.count_nonzero(self.mask) / total) if total else float("nan")

    def map_levels(self, name: str) -> np.ndarray:
        """One of `maps` in 8 bits, at the image's size."""
        picture = Picture(self.image, self.valid)
        return picture.place(restore(self.maps[name], picture.scene().shape[:2]))

    @property
    def dark_regions(self) -> np.ndarray | None:
        """True in the regions that a dark-region model recommends. Other models, and tiling, give None."""
        return self.map_levels("dark") > CUT if "dark" in self.maps else None

    def overlay(self) -> np.ndarray:
        """The RGB image with its shadows tinted."""
        return drawing.overlay(self.image, self.mask)
