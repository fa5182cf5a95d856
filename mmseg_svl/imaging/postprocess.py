"""From the network's probability to one at the photograph's size. Testing and predicting both end here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import cv2
import numpy as np

from mmseg_svl.imaging.crf import dense_crf
from mmseg_svl.imaging.images import resize
from mmseg_svl.imaging.stored import Shape
from mmseg_svl.utils.errors import UserError

_RECIPE_PIXELS = 640 * 480  # what the CRF's widths were set for
_EXACT_UP_TO = 2**20  # the recipe stays as published for images of the data sets' size
_CRF_PIXELS = 2**22  # larger images are refined at this size, which bounds the CRF's time and memory
_MAX_SCALES = 8


def moved_threshold(probability: np.ndarray, old: float, new: float) -> np.ndarray:
    """A network's probability is a half at its `old` threshold. This one is at the `new`."""
    odds = old / (1 - old) * (1 - new) / new
    return probability if old == new else odds * probability / (1 + (odds - 1) * probability)


def restore(probability: np.ndarray, shape: Shape, interpolation: str = "bilinear") -> np.ndarray:
    """⌊255 × probability⌋, resized as the papers' programs do it. With `"logits"`, as mmseg does it."""
    if interpolation == "logits":
        logits = np.log(np.maximum(probability, 1e-30) / np.maximum(1 - probability, 1e-8))
        return np.rint(127.5 + 127.5 * np.tanh(cv2.resize(logits / 2, shape[::-1]))).astype(np.uint8)
    return resize((probability * 255).astype(np.uint8), shape, interpolation)


def restore_with_crf(
    probability: np.ndarray, rgb: np.ndarray, interpolation: str = "bilinear", backend: str = "numba"
) -> np.ndarray:
    """`restore`, then the CRF, with its widths grown in step with a large image."""
    height, width = rgb.shape[:2]
    factor = min(1, math.sqrt(_CRF_PIXELS / (height * width)))
    shape = (math.ceil(height * factor), math.ceil(width * factor))
    scale = 1 if height * width <= _EXACT_UP_TO else math.sqrt(shape[0] * shape[1] / _RECIPE_PIXELS)
    refined = dense_crf(resize(rgb, shape), restore(probability, shape, interpolation), backend, scale)
    return resize(refined, (height, width))


@dataclass(frozen=True)
class PostProcessing:
    """How `ShadowSegmentor` gets from an image to its mask.

    Args:
        crf: Fit the mask's edges to the photograph's.
        crf_backend: `"numba"` for ours, or `"pydensecrf"` for the reference.
        interpolation: Pillow's filter for enlarging the probability, or `"logits"` to enlarge as mmseg does.
        mode: `"whole"`, or `"slide"` for windows over the resized image.
        crop_size: Those windows' height and width.
        stride: The steps between them.
        scales: Views to average, as shares of the input's size.
        flip: Also average their mirror images.
    """

    crf: bool = False
    crf_backend: str = "numba"
    interpolation: str = "bilinear"
    mode: Literal["whole", "slide"] = "whole"
    crop_size: Sequence[int] | None = None
    stride: Sequence[int] | None = None
    scales: Sequence[float] | None = None
    flip: bool = False

    def __post_init__(self) -> None:
        for name, switch in {"crf": self.crf, "flip": self.flip}.items():
            if switch not in (True, False):
                raise UserError(f"{name} is True or False, not {switch!r}.")
        scales = self.scales or []
        if not (isinstance(scales, Sequence) and len(scales) <= _MAX_SCALES and all(0.25 <= x <= 1 for x in scales)):
            raise UserError(f"scales lists up to {_MAX_SCALES} shares of the input's size, from 0.25 to 1.")
        crop, stride = self.crop_size or (), self.stride or ()
        covers = len(crop) == len(stride) == 2 and all(0 < step <= side for step, side in zip(stride, crop))
        if self.mode != "whole" and not (self.mode == "slide" and covers):
            raise UserError("mode is 'whole', or 'slide' with a crop_size and a stride that is no larger, as pairs.")

    @staticmethod
    def of(test_cfg: dict | None) -> "PostProcessing":
        options = dict(test_cfg or {})
        known = [field.name for field in fields(PostProcessing)]
        if unknown := options.keys() - set(known):
            raise UserError(f"ShadowSegmentor's test_cfg takes {', '.join(known)}, not {', '.join(sorted(unknown))}.")
        return PostProcessing(**options)

    def __call__(self, probability: np.ndarray, shape: Shape, rgb: np.ndarray | None) -> np.ndarray:
        """The 8-bit probability at the image's size."""
        if not np.isfinite(probability).all():
            raise UserError("The model's output is not finite. Its weights may be damaged, or it ran in float16.")
        if not self.crf:
            return restore(probability, shape, self.interpolation)
        if rgb is None:
            raise UserError("The CRF needs the original pixels. End the test pipeline with PackShadowInputs.")
        return restore_with_crf(probability, rgb, self.interpolation, self.crf_backend)
