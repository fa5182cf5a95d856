"""What one mask file holds, without saying what it means."""

from typing import NamedTuple

import cv2
import numpy as np

from mmseg_svl.imaging.masks import LABEL_IDS, Drawing, Value, as_value, is_opaque, pixels_near
from mmseg_svl.utils.storage import StrPath

_FEW = 16  # a file with more values has soft edges, or has been through a lossy codec
_NOISE = 1 / 16  # of the range: ringing stays this close to the true value
_CANDIDATES = 8  # the most common values that are tried as classes


class Survey(NamedTuple):
    path: StrPath
    areas: tuple[Value, ...]  # values that are certainly classes
    traces: tuple[Value, ...] = ()  # others, which may be a thin class, or only an edge between two
    indices: tuple[tuple[Value, int], ...] = ()  # the places of those values in a coloured palette
    is_noisy: bool = False
    is_lossy: bool = False
    is_photograph: bool = False
    nodata: float | None = None  # if some pixel has it
    paint: Value | None = None
    is_opaque: bool = False
    has_two_paints: bool = False
    has_margin: bool = False  # transparency that is not the shape


def _count(pixels: np.ndarray, missing: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, K×channels, and how often each occurs."""
    if pixels.dtype == np.uint8 and pixels.ndim == 2:
        # A histogram is slowest on long runs of one value, which is what most masks are.
        if missing is None and (marked := np.count_nonzero(pixels)) == np.count_nonzero(pixels == 255):
            counts = np.array([pixels.size - marked, marked])
            return np.array([[0.0], [255.0]])[counts > 0], counts[counts > 0]
        counts = cv2.calcHist([pixels], [0], None if missing is None else (~missing).view(np.uint8), [256], [0, 256])
        values = np.flatnonzero(counts)
        return values[:, None].astype(np.float64), counts.ravel()[values]
    present = np.atleast_3d(pixels).reshape(-1, 1 if pixels.ndim == 2 else 3)
    present = present if missing is None else present[~missing.ravel()]
    if pixels.ndim == 3 and pixels.dtype.kind == "u" and pixels.itemsize <= 2:  # far faster as one number
        shifts = np.array([32, 16, 0])
        packed, counts = np.unique(present @ (1 << shifts), return_counts=True)
        return ((packed[:, None] >> shifts) & 0xFFFF).astype(np.float64), counts
    values, counts = np.unique(present, axis=0 if pixels.ndim == 3 else None, return_counts=True)
    return values.reshape(len(counts), present.shape[1]).astype(np.float64), counts


def _fills_an_area(pixels: np.ndarray, value: np.ndarray, count: float) -> bool:
    """The middle values of an anti-aliased, soft or JPEG mask only line its edges."""
    inside = cv2.erode(pixels_near(pixels, tuple(value.tolist())).view(np.uint8), np.ones((3, 3), np.uint8))
    return cv2.countNonZero(inside) > 0.3 * count


def _among_few(drawing: Drawing, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which of the values are classes."""
    if drawing.stored.lossy:
        common = counts >= 0.02 * (counts.sum() - counts.max())
        return common & [_fills_an_area(drawing.pixels, *pair) for pair in zip(values, counts)]
    are_numbers = (values % 1 == 0).all() and ((values <= LABEL_IDS) | (values == 255)).all()
    if len(values) <= 2 or (are_numbers and not drawing.paint):
        return np.ones(len(values), bool)
    return np.array([_fills_an_area(drawing.pixels, *pair) for pair in zip(values, counts)])


def _among_many(drawing: Drawing, values: np.ndarray, counts: np.ndarray, ends: list[int]) -> tuple[list[int], bool]:
    """The classes under the noise, and whether most pixels belong to none and lie near neither end."""
    noise, left, classes = _NOISE * np.ptp(values, axis=0).max(), counts.astype(np.float64), []

    def explain(index: int) -> None:
        left[np.abs(values - values[index]).max(axis=1) <= noise] = 0

    for _ in range(_CANDIDATES):
        if left[index := int(left.argmax())] <= 0.2 * left.sum():
            break
        is_plain = index in ends and as_value(values[index]) in ((0,), (255,))
        if not (is_plain or _fills_an_area(drawing.pixels, values[index], counts[index])):
            break
        classes.append(index)
        explain(index)
    for index in ends:
        explain(index)
    return classes, bool(len(values) > 2 * _FEW and left.sum() > 0.5 * counts.sum())


def _palette_indices(drawing: Drawing) -> tuple[tuple[Value, int], ...]:
    if (palette := drawing.stored.palette) is None or drawing.pixels.ndim == 2:
        return ()
    return tuple((as_value(palette[index]), int(index)) for index in np.unique(drawing.stored.values))


def survey(drawing: Drawing, path: StrPath) -> Survey:
    stored = drawing.stored
    values, counts = _count(drawing.pixels, stored.missing)
    nodata = None if stored.missing is None else stored.nodata
    if not len(values):
        return Survey(path, (), nodata=nodata)
    is_noisy, is_photograph = len(values) > _FEW, False
    if is_noisy:
        traces = [int(values.sum(axis=1).argmin()), int(values.sum(axis=1).argmax())]
        areas, is_photograph = _among_many(drawing, values, counts, traces)
    else:
        is_class = _among_few(drawing, values, counts)
        areas, traces = np.flatnonzero(is_class).tolist(), np.flatnonzero(~is_class).tolist()
    has_two_paints = len(values) > 1 and not drawing.paint
    return Survey(
        path,
        areas=tuple(as_value(values[index]) for index in areas),
        traces=tuple(as_value(values[index]) for index in traces),
        indices=() if is_noisy else _palette_indices(drawing),
        is_noisy=is_noisy or (stored.lossy and values.max() > LABEL_IDS),
        is_lossy=stored.lossy,
        is_photograph=is_photograph,
        nodata=nodata,
        paint=drawing.paint,
        is_opaque=is_opaque(stored),
        has_two_paints=has_two_paints,
        has_margin=has_two_paints and stored.alpha is not None and stored.alpha.min() < stored.alpha.max(),
    )
