"""From the network's probability to one at the photograph's size. Testing and predicting both end here."""

import math

import numpy as np

from mmseg_svl.imaging.crf import dense_crf
from mmseg_svl.imaging.images import Shape, resize

_RECIPE_PIXELS = 640 * 480  # what the CRF's widths were set for
_EXACT_UP_TO = 2**20  # the recipe stays as published for images of the data sets' size
_CRF_PIXELS = 2**22  # larger images are refined at this size, which bounds the CRF's time and memory


def restore(probability: np.ndarray, shape: Shape, interpolation: str = "bilinear") -> np.ndarray:
    """⌊255 × probability⌋, resized as the papers' programs do it."""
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
