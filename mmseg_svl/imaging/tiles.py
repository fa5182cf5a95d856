"""Covering a large image with overlapping tiles, and blending their predictions."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from mmseg_svl.utils.errors import UserError

MIN_TILE = 64
_OVERLAP = 0.25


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


def predict_in_tiles(
    rgb: np.ndarray, tile: int, predict: Callable[[list[np.ndarray]], Iterable[np.ndarray]]
) -> np.ndarray:
    """Blend the 8-bit maps that `predict` gives for each row of tiles. Only one row is held in floating point."""
    height, width = rgb.shape[:2]
    columns = _cover(width, tile)
    result = np.empty((height, width), np.uint8)
    band, top = np.zeros((min(tile, height), width), np.float32), 0
    for rows, row_weights in _cover(height, tile):
        step, top = rows.start - top, rows.start
        band = np.pad(band[step:], ((0, step), (0, 0)))
        for (window, weights), levels in zip(columns, predict([rgb[rows, window] for window, _ in columns])):
            band[:, window] += levels * np.outer(row_weights, weights)
        result[rows] = np.rint(band)
    return result
