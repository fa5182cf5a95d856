"""The size at which a network sees its images, which a pipeline and a data preprocessor agree on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from mmseg_svl.imaging.images import resize
from mmseg_svl.imaging.masks import CUT
from mmseg_svl.imaging.stored import Shape
from mmseg_svl.utils.errors import UserError

Size = int | Sequence[int]
NO_SIZE = (
    "A PillowResize with no size takes the model's, and the model has none. Set "
    "model = dict(data_preprocessor=dict(type='ShadowDataPreProcessor', input_size=...))."
)


def as_shape(size: Size) -> Shape:
    match (size, size) if isinstance(size, int) else size:
        case [int(height), int(width)] if min(height, width) > 0:
            return height, width
    raise UserError(f"An input size is a whole number above 0, or a height and a width. Not {size!r}.")


@dataclass(frozen=True)
class Resizing:
    """How to resize a sample. It stands in for `img_shape` until the size is known."""

    interpolation: str
    mask_interpolation: str | None

    def __iter__(self) -> NoReturn:
        raise UserError(NO_SIZE)

    def image(self, pixels: np.ndarray, shape: Shape) -> np.ndarray:
        return resize(pixels, shape, self.interpolation)

    def labels(self, labels: np.ndarray, shape: Shape) -> np.ndarray:
        if not self.mask_interpolation:
            return labels
        mask = (resize((labels == 1) * np.uint8(255), shape, self.mask_interpolation) > CUT).view(np.uint8)
        if (labels > 1).any():  # ignored pixels
            nearest = resize(labels, shape, "nearest")
            return np.where(nearest > 1, nearest, mask)
        return mask
