"""From a photograph to a network's input, as its test pipeline did it."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from mmseg_svl.imaging.images import resize
from mmseg_svl.imaging.stored import Shape
from mmseg_svl.utils.errors import UserError

_MAX_SIDE = 4096
_MIN_SIDE = 64  # a thinner strip would be smaller than a network's strides
_OPENCV = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}


@dataclass(frozen=True)
class Preprocessing:
    size: list[int]  # height, width; or, unless `fit` stretches, the most for the long and the short side
    interpolation: str
    mean: list[float]  # from 0 to 255
    std: list[float]
    # The rest is for mmseg's own pipelines.
    library: Literal["pillow", "opencv"] = "pillow"
    fit: Literal["stretch", "keep_ratio", "shrink"] = "stretch"
    multiple: int = 1  # the sides are then stretched to a multiple of this
    padding: list[int] | None = None  # or padded to this height and width, or to a multiple of this one number
    bgr: bool = False

    def __post_init__(self) -> None:
        sides = [*self.size, self.multiple, *(self.padding or ())]
        if len(self.size) != 2 or len(self.padding or ()) > 2 or not all(0 < side <= _MAX_SIDE for side in sides):
            raise UserError(f"The size is two whole numbers up to {_MAX_SIDE}, and so is any padding. Not {sides}.")
        if not (len(self.mean) == len(self.std) == 3 and min(self.std) > 0):
            raise UserError("mean and std are three numbers each, and std is positive.")
        if self.library == "opencv" and self.interpolation not in _OPENCV:
            raise UserError(f"OpenCV's interpolation is one of {', '.join(_OPENCV)}, not {self.interpolation!r}.")

    def _shape_for(self, shape: Shape) -> Shape:
        if self.fit == "stretch":
            return self.size[0], self.size[1]
        factor = min(max(self.size) / max(shape), min(self.size) / min(shape), 1 if self.fit == "shrink" else math.inf)
        height, width = (max(int(side * factor + 0.5), min(_MIN_SIDE, min(self.size) // 2)) for side in shape)
        return height, width

    def resize(self, rgb: np.ndarray) -> np.ndarray:
        shape = self._shape_for(rgb.shape[:2])
        if self.library == "pillow":
            rgb = resize(rgb, shape, self.interpolation)
        else:
            rgb = cv2.resize(rgb, shape[::-1], interpolation=_OPENCV[self.interpolation])
        whole = [math.ceil(side / self.multiple) * self.multiple for side in shape]
        return rgb if self.multiple == 1 else cv2.resize(rgb, whole[::-1])
