"""Covering a large image with overlapping tiles, and blending their predictions."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mmseg_svl.imaging.images import Picture
from mmseg_svl.imaging.stored import Shape
from mmseg_svl.utils.errors import UserError

MIN_TILE = 64
ONE_VIEW = 512  # the longest side of a georeferenced raster whose shadows are large enough for one view
_OVERLAP = 0.25
_STRIP = 64  # the width that is worked on at a time, in tiles

Reader = Callable[[slice, slice], Picture]
Predictor = Callable[[Iterator[Picture]], Iterator[np.ndarray]]


class Piece(NamedTuple):
    rows: slice
    columns: slice
    levels: np.ndarray


def _cover(length: int, tile: int) -> list[tuple[slice, np.ndarray]]:
    """Evenly spread windows along one axis, each with weights that fade out and sum to 1 over the windows."""
    tile = min(tile, length)
    count = math.ceil((length - tile) / (tile * (1 - _OVERLAP))) + 1
    windows = [slice(start, start + tile) for start in np.linspace(0, length - tile, count).round().astype(int)]
    ramp = np.minimum(np.arange(tile), np.arange(tile)[::-1]).astype(np.float32) + 1
    total = np.zeros(length, np.float32)
    for window in windows:
        total[window] += ramp
    return [(window, ramp / total[window]) for window in windows]


def check_tile(tile: int | None) -> None:
    if tile is not None and tile < MIN_TILE:
        raise UserError(f"A tile is at least {MIN_TILE} pixels wide, not {tile}.")


def needs_tiles(shape: Shape, is_georeferenced: bool) -> bool:
    return is_georeferenced and max(shape) > ONE_VIEW


def _shifted(window: slice, start: int) -> slice:
    return slice(window.start - start, window.stop - start)


def _strip(shape: Shape, strip: slice, tile: int, read: Reader, predict: Predictor) -> Iterator[Piece]:
    """One row of tiles is held at a time. Those at a strip's sides are predicted for both strips."""
    cover, rows_cover = _cover(shape[1], tile), _cover(shape[0], tile)
    cover = [(window, weights) for window, weights in cover if window.start < strip.stop and window.stop > strip.start]
    span = slice(cover[0][0].start, cover[-1][0].stop)
    columns = [(_shifted(window, span.start), weights) for window, weights in cover]
    pictures = (read(rows, span) for rows, _ in rows_cover)
    predictions = predict(picture.window(slice(None), window) for picture in pictures for window, _ in columns)
    band = np.zeros((min(tile, shape[0]), span.stop - span.start), np.float32)
    for (rows, row_weights), end in zip(rows_cover, [*(rows.start for rows, _ in rows_cover[1:]), shape[0]]):
        for (window, weights), levels in zip(columns, predictions):
            band[:, window] += levels * np.outer(row_weights, weights)
        done = end - rows.start
        yield Piece(slice(rows.start, end), strip, np.rint(band[:done, _shifted(strip, span.start)]).astype(np.uint8))
        band = np.pad(band[done:], ((0, done), (0, 0)))


def predict_in_tiles(shape: Shape, tile: int, read: Reader, predict: Predictor) -> Iterator[Piece]:
    """Blend the 8-bit maps that `predict` gives for the tiles, in memory that doesn't grow with the image."""
    width = _STRIP * tile
    for left in range(0, shape[1], width):
        yield from _strip(shape, slice(left, min(left + width, shape[1])), tile, read, predict)


def assemble(shape: Shape, pieces: Iterable[Piece]) -> np.ndarray:
    whole = np.empty(shape, np.uint8)
    for rows, columns, levels in pieces:
        whole[rows, columns] = levels
    return whole
