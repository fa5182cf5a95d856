"""Steady masks for a video: each frame's levels are averaged with the past ones, moved to where things are now."""

from functools import lru_cache
from typing import Any, NamedTuple, cast

import cv2
import numpy as np

from mmseg_svl.imaging.masks import CUT

_SIDE = 320  # the longest, at which motion is measured
_SAME, _CHANGED = 4, 10  # differences in grey, between which the past loses its weight
_CUT = 0.35  # the share of a frame that has changed, from which it is another scene
_MEMORY = 5  # the most frames that the past counts for
_HOLD = 45  # the levels under the cut down to which a shadow stays one, once two frames have shown it
_MAY_CHANGE, _MAY_ENTER = 0.001, 0.04  # shares of a frame, up to which the last one explains it
_PERIOD, _WARM_UP = 64, 16


class Motion(NamedTuple):
    flow: np.ndarray  # from each pixel to where it was, as shares of the width and the height
    trust: np.ndarray  # from 0 to 1: how alike the two places look
    explains_all: bool


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    size = [max(32, round(side * min(1, _SIDE / max(rgb.shape[:2])))) for side in rgb.shape[1::-1]]
    return cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)


@lru_cache(2)
def _grid(shape: tuple[int, ...]) -> np.ndarray:
    return np.stack(list(np.indices(shape, np.float32))[::-1], axis=2)


def _origins(flow: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(flow * np.array(shape[::-1], np.float32), shape[::-1]) + _grid(shape)


def _moved(values: np.ndarray, origins: Any, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(values, origins, cast(Any, None), interpolation, borderMode=cv2.BORDER_REPLICATE)


def motion_between(before: np.ndarray, now: np.ndarray) -> Motion | None:
    """Of two thumbnails. None at a cut."""
    size = np.array(now.shape[::-1], np.float32)
    flow = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_FAST).calc(now, before, None) / size  # type: ignore[call-overload]
    origins = _origins(flow, now.shape)
    enters = ((origins < -0.5) | (origins > size - 0.5)).any(axis=2)
    # The blur takes out noise. A shadow that comes or goes changes the brightness, and stays.
    difference = cv2.GaussianBlur(now - _moved(before.astype(np.float32), origins), (0, 0), 1.5)
    change = np.abs(difference - np.median(difference[::4, ::4]))
    if np.mean(enters | (change > _SAME)) > _CUT:
        return None
    trust = np.clip((_CHANGED - cv2.dilate(change, np.ones((3, 3)))) / (_CHANGED - _SAME), 0, 1) * ~enters
    explains_all = np.mean((change > _CHANGED) & ~enters) <= _MAY_CHANGE and enters.mean() <= _MAY_ENTER
    return Motion(flow, trust, bool(explains_all))


def needs_network(index: int, motion: Motion | None) -> bool:
    """Every second frame does without, if it shows nothing new."""
    return index % 2 == 0 or motion is None or not motion.explains_all


def first_needed(index: int) -> int:
    """The frame from which a resumed run gives this one the very mask that an unbroken run does."""
    return max(0, index // _PERIOD * _PERIOD - _WARM_UP)


class _Mean(NamedTuple):
    levels: np.ndarray
    weight: np.ndarray  # how many frames it stands for
    mask: np.ndarray  # 255 for shadow

    @staticmethod
    def of(seen: np.ndarray) -> "_Mean":
        return _Mean(seen.astype(np.float32), np.ones(seen.shape, np.float32), (seen > CUT) * np.uint8(255))

    def updated(self, origins: np.ndarray, trust: np.ndarray, seen: np.ndarray | None) -> "_Mean":
        levels, weight = _moved(self.levels, origins, cv2.INTER_CUBIC), _moved(self.weight, origins) * trust
        # Shadow stays until the mean is well under the cut. The other way there is no hold: a miss costs more.
        leaning = _moved(self.mask, origins) * np.minimum(weight, 2) * np.float32(_HOLD / 255 / 2)
        if seen is not None:
            weight += 1
            levels += (seen - levels) / weight
        return _Mean(levels, np.minimum(weight, _MEMORY), (levels + leaning > CUT + 0.5) * np.uint8(255))

    def shown(self) -> np.ndarray:
        levels = cv2.convertScaleAbs(np.maximum(self.levels, 0))
        return np.where(self.mask, np.maximum(levels, CUT + 1), np.minimum(levels, CUT))


class Steadier:
    """A second mean starts a little before each period and then takes over, so no frame depends on the far past."""

    def __init__(self) -> None:
        self._means: list[_Mean] = []

    def __call__(self, index: int, motion: Motion | None, seen: np.ndarray | None) -> np.ndarray:
        """The steady levels of a frame, from its own if it was `seen`."""
        if motion:
            shape = self._means[0].levels.shape
            origins, trust = _origins(motion.flow, shape), cv2.resize(motion.trust, shape[::-1])
            self._means = [mean.updated(origins, trust, seen) for mean in self._means]
        else:
            self._means = []
        if seen is not None and (not self._means or (index + _WARM_UP) % _PERIOD == 0):
            self._means.append(_Mean.of(seen))
        if index % _PERIOD == 0:
            del self._means[:-1]
        return self._means[0].shown()
