"""The counting core: everything that any figure needs from one image, in a few kilobytes.

A confusion is an array whose last two axes are [truth, prediction], with 1 for shadow.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mmseg_svl.evaluation.protocols import Protocol
from mmseg_svl.imaging.images import intensity

INTENSITY_BAND = 16
_HARD_PERCENTILES = (5, 10, 15)
_DARKEST_PERCENTILE = 20
_EXACT_PIXELS = 2**24  # OpenCV counts in float32


class PhotoCounts(NamedTuple):
    """What needs the photograph."""

    dark_ratios: np.ndarray  # SVL's equation 12, for each of its percentiles
    darkest: np.ndarray  # the confusion in the darkest 20%
    by_intensity: np.ndarray  # a confusion for each band of intensity
    mean_intensity: float
    regions: np.ndarray | None  # [outside, inside] the dark regions × [pixels, errors, summed intensity]


@dataclass  # mmengine would turn a named tuple into a plain one
class ImageCounts:
    name: str
    histogram: np.ndarray  # [truth, the prediction's level]
    photo: PhotoCounts | None = None
    dataset: str = ""
    subset: str | None = None


def _histogram_by_class(classes: np.ndarray, count: int, levels: np.ndarray) -> np.ndarray:
    classes, levels = classes.reshape(1, -1), levels.reshape(1, -1)
    total = np.zeros((count, 256), np.int64)
    for start in range(0, levels.size, _EXACT_PIXELS):
        parts = [array[:, start : start + _EXACT_PIXELS] for array in (classes, levels)]
        total += cv2.calcHist(parts, [0, 1], None, [count, 256], [0, count, 0, 256]).astype(np.int64)
    return total


def confusion_at(histogram: np.ndarray, cut: int) -> np.ndarray:
    below = histogram[..., : cut + 1].sum(-1, dtype=np.int64)
    return np.stack([below, histogram.sum(-1, dtype=np.int64) - below], axis=-1)


def percentile(histogram: np.ndarray, percent: int) -> float:
    """The linearly interpolated percentile of the values that a histogram counts."""
    cumulative = histogram.cumsum()
    position, hundredths = divmod(percent * (int(cumulative[-1]) - 1), 100)
    low, high = np.searchsorted(cumulative, [position, position + (hundredths > 0)], side="right")
    return float(low + (high - low) * hundredths / 100)


def _count_photo(rgb: np.ndarray, truth: np.ndarray, predicted: np.ndarray, dark: np.ndarray | None) -> PhotoCounts:
    outcome = truth * np.uint8(2) + predicted
    red, green, blue = cv2.split(rgb)
    by_value = _histogram_by_class(outcome, 4, np.maximum(np.maximum(red, green), blue)).reshape(2, 2, 256)
    levels, values, non_shadow = np.arange(256), by_value.sum((0, 1)), by_value[0].sum(0)
    darker = [non_shadow[levels < percentile(values, percent)].sum() for percent in _HARD_PERCENTILES]

    grey = intensity(rgb)
    by_grey = _histogram_by_class(outcome, 4, grey)
    regions = None
    if dark is not None:
        by_region = _histogram_by_class(dark * np.uint8(2) + (truth ^ predicted), 4, grey).reshape(2, 2, 256)
        regions = np.stack([by_region.sum((1, 2)), by_region[:, 1].sum(1), by_region.sum(1) @ levels], axis=1)
    return PhotoCounts(
        dark_ratios=np.array(darker) / max(non_shadow.sum(), 1),
        darkest=by_value[..., levels <= percentile(values, _DARKEST_PERCENTILE)].sum(-1),
        by_intensity=by_grey.reshape(2, 2, -1, INTENSITY_BAND).sum(-1).transpose(2, 0, 1),
        mean_intensity=float(by_grey.sum(0) @ levels / grey.size),
        regions=regions,
    )


def count_image(
    name: str,
    mask: np.ndarray,
    prediction: np.ndarray,
    protocol: Protocol,
    rgb: np.ndarray | None = None,
    dark: np.ndarray | None = None,
    ignored: np.ndarray | None = None,
) -> ImageCounts:
    """Count an 8-bit mask against an 8-bit prediction of its size. `dark` marks the recommended dark regions."""
    if ignored is not None:
        if ignored.all():
            nothing = np.zeros((256 // INTENSITY_BAND, 2, 2), int)
            no_photo = PhotoCounts(np.zeros(3), nothing[0], nothing, 0, None)
            return ImageCounts(name, np.zeros((2, 256), np.uint32), None if rgb is None else no_photo)
        # No figure depends on where a pixel lies, so the others are counted as one row.
        mask, prediction = mask[~ignored][None], prediction[~ignored][None]
        rgb, dark = (None if array is None else array[~ignored][None] for array in (rgb, dark))
    truth = (mask > protocol.mask_cut).view(np.uint8)
    histogram = _histogram_by_class(truth, 2, prediction).astype(np.uint32)
    if rgb is None:
        return ImageCounts(name, histogram)
    predicted = (prediction > protocol.prediction_cut).view(np.uint8)
    return ImageCounts(name, histogram, _count_photo(rgb, truth, predicted, dark))
