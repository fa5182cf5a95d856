"""A prediction, as users get it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from mmseg_svl.imaging import drawing
from mmseg_svl.imaging.images import Picture
from mmseg_svl.imaging.masks import CUT
from mmseg_svl.imaging.postprocess import restore

if TYPE_CHECKING:
    from mmseg_svl.imaging.georeference import Georeference


class Tally(NamedTuple):
    """Counts of pixels, which add up over a raster's windows."""

    shadow: float
    total: float
    doubt: float

    @property
    def shadow_ratio(self) -> float:
        return float(self.shadow / self.total) if self.total else math.nan

    @property
    def uncertainty(self) -> float:
        return float(self.doubt / self.total) if self.total else math.nan


@dataclass(frozen=True, eq=False)
class ShadowResult:
    """One image's prediction. The arrays have the size of the upright image."""

    image: np.ndarray = field(repr=False)  # RGB
    levels: np.ndarray = field(repr=False)  # the probability in 8 bits
    maps: dict[str, np.ndarray] = field(repr=False, default_factory=dict)  # the head's own, at the network's size
    valid: np.ndarray | None = field(repr=False, default=None)  # False where the image has no data, if anywhere
    georeference: "Georeference | None" = field(repr=False, default=None)
    seconds: float | None = None  # when a video shows this frame

    @cached_property
    def mask(self) -> np.ndarray:
        """True where there is shadow."""
        return self.levels > CUT

    @cached_property
    def probability(self) -> np.ndarray:
        """float32, from 0 to 1."""
        return self.levels / np.float32(255)

    @cached_property
    def tally(self) -> Tally:
        total = self.mask.size if self.valid is None else np.count_nonzero(self.valid)
        doubt = 2 * cv2.sumElems(cv2.min(self.levels, ~self.levels))[0] / 255
        return Tally(int(np.count_nonzero(self.mask)), int(total), doubt)

    @property
    def shadow_ratio(self) -> float:
        """Of the pixels that have data. NaN if there are none."""
        return self.tally.shadow_ratio

    @property
    def uncertainty(self) -> float:
        """From 0, where the model is sure of every pixel, to 1, where each is a toss-up."""
        return self.tally.uncertainty

    @property
    def shadow_m2(self) -> float:
        """The shadows' area on the ground. NaN if the image has no reference system."""
        return self.georeference.area(self.mask) if self.georeference else math.nan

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


def result_for(picture: Picture, levels: np.ndarray, maps: dict[str, np.ndarray] | None = None) -> ShadowResult:
    levels = levels if picture.valid is None else levels * picture.valid
    return ShadowResult(picture.rgb, levels, maps or {}, picture.valid, picture.georeference)
