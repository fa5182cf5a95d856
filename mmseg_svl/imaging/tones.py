"""From a sensor's values to the 8 bits that a viewer or a GIS shows."""

import math
from typing import Any, NamedTuple

import numpy as np

from mmseg_svl.imaging.stored import Stored

_SAMPLES = 2**22  # pixels on which the percentiles are taken
_BLOCK = 2**20  # pixels that are held in floating point at a time
_STRETCH = (2, 98)
_TOP = 99  # the percentile that stands for the highest value, which a hot pixel would set


def full_scale(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def _sample(values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """N×channels, evenly spread over the valid pixels."""
    count = math.prod(values.shape[:2]) if valid is None else int(np.count_nonzero(valid))
    step = math.ceil(math.sqrt(max(1, count / _SAMPLES)))
    sample = np.atleast_3d(values[::step, ::step])
    return sample.reshape(-1, sample.shape[2]) if valid is None else sample[valid[::step, ::step]]


def _is_finished(stored: Stored, sample: np.ndarray) -> bool:
    """Whether a person or a camera has already chosen its black and its white."""
    used = np.percentile(sample, _TOP, axis=0).max() / full_scale(sample.dtype)
    # Floats have no range of their own. Those that go far past 1 are in other units.
    return used <= 1.5 and (stored.has_profile or (not stored.georeference and used > 0.25))


class Tone(NamedTuple):
    black: Any  # one number, or one for each band
    gain: Any
    rounding: float = 0.5


def tone_of(stored: Stored, valid: np.ndarray | None) -> Tone:
    """Scale a finished picture by its range. Stretch any other, each band between two percentiles."""
    if (values := stored.colours()).dtype == np.uint8:
        return Tone(0, 1)
    if not len(sample := _sample(values, valid)):
        return Tone(0, 0)
    if not _is_finished(stored, sample):
        black, white = np.percentile(sample.astype(np.float64), _STRETCH, axis=0)
        return Tone(black, 255 / np.where(white > black, white - black, 1))
    # The top byte undoes both ways of widening 8 bits.
    return Tone(0, 255) if values.dtype.kind == "f" else Tone(0, 256 / (full_scale(values.dtype) + 1), 0)


def to_8_bits(values: np.ndarray, tone: Tone) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    (black, gain, rounding), result = tone, np.zeros(values.shape, np.uint8)
    rows = max(1, _BLOCK // values.shape[1])
    for top in range(0, len(values), rows):
        block = (values[top : top + rows].astype(np.float64) - black) * gain + rounding
        result[top : top + rows] = np.nan_to_num(block, copy=False).clip(0, 255)
    return result
