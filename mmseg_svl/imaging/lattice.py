"""Bilateral filtering on the permutohedral lattice (Adams, Baek and Davis, 2010), in numba.

Each pixel is a point in five dimensions (x, y, r, g, b) and spreads its value over the six corners of the
simplex around it. A corner's key is a random linear hash of its coordinates, in 64 bits. So a step to the next
corner is one addition, and no image size can overflow a key.

Each band of the image numbers its own vertices, so cores share only the blur.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from mmseg_svl.utils.parallel import usable_cores

_CORNERS = 6
_CHUNK = 512  # pixels whose working arrays stay in the first-level cache
_TWO_BANDS = 2**19  # pixels. The bands don't depend on the cores, so no result does
_WEIGHT_UNIT = 65535
_HASH = np.random.RandomState(0).randint(-(2**63), 2**63 - 1, _CORNERS, dtype=np.int64) | 1
_STEPS = _HASH.sum() - _HASH * _CORNERS  # what a step along each axis adds to a key


def _kernel(function: Callable) -> Any:
    compiled = njit(nogil=True, fastmath=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written, so it is compiled at each start
        compiled.enable_caching()
    return compiled


@_kernel
def _elevate(rgb: np.ndarray, start: int, width: int, scales: np.ndarray, points: np.ndarray) -> None:
    """Map pixels onto the hyperplane whose six coordinates sum to 0."""
    y, x = divmod(start, width)
    for i in range(len(rgb)):
        f0, f1 = np.float32(x) * scales[0], np.float32(y) * scales[1]
        f2, f3, f4 = rgb[i, 0] * scales[2], rgb[i, 1] * scales[3], rgb[i, 2] * scales[4]
        points[5, i] = np.float32(-5) * f4
        points[4, i] = f4 - np.float32(4) * f3
        points[3, i] = f4 + f3 - np.float32(3) * f2
        points[2, i] = f4 + f3 + f2 - np.float32(2) * f1
        points[1, i] = f4 + f3 + f2 + f1 - f0
        points[0, i] = f4 + f3 + f2 + f1 + f0
        x += 1
        if x == width:
            x, y = 0, y + 1


@_kernel
def _enclose(points: np.ndarray, keys: np.ndarray, weights: np.ndarray) -> None:
    """The keys and barycentric weights of each point's simplex."""
    nearest = np.empty((_CORNERS, _CHUNK), np.int32)
    rest = np.empty((_CORNERS, _CHUNK), np.float32)
    rank = np.zeros((_CORNERS, _CHUNK), np.int32)
    excess = np.zeros(_CHUNK, np.int32)
    for axis in range(_CORNERS):
        for i in range(_CHUNK):
            scaled = points[axis, i] * np.float32(1 / _CORNERS)
            rounded = np.rint(scaled)
            nearest[axis, i] = np.int32(rounded)
            rest[axis, i] = scaled - rounded
            excess[i] += np.int32(rounded)
    for axis in range(_CORNERS):
        for other in range(_CORNERS):
            if other > axis:
                for i in range(_CHUNK):
                    rank[axis, i] += rest[axis, i] < rest[other, i]
            elif other < axis:
                for i in range(_CHUNK):
                    rank[axis, i] += rest[axis, i] <= rest[other, i]
    key = np.zeros(_CHUNK, np.int64)
    for axis in range(_CORNERS):
        step = _HASH[axis] * _CORNERS
        for i in range(_CHUNK):
            moved = np.int32(rank[axis, i] + excess[i])
            wrap = np.int32(np.int32(moved < 0) - np.int32(moved >= _CORNERS))
            rank[axis, i] = moved + _CORNERS * wrap
            rest[axis, i] -= np.float32(wrap)
            key[i] += (nearest[axis, i] + wrap) * step
    # Corner k is reached by a step along the axis of rank 5 − k.
    for axis in range(_CORNERS):
        step = _STEPS[axis]
        for i in range(_CHUNK):
            place = np.uint64(_CORNERS - 1 - rank[axis, i])
            keys[place, i], weights[place, i] = step, rest[axis, i]
    previous = np.zeros(_CHUNK, np.float32)
    for corner in range(_CORNERS):
        for i in range(_CHUNK):
            keys[corner, i], key[i] = key[i], key[i] + keys[corner, i]
            weights[corner, i], previous[i] = weights[corner, i] - previous[i], weights[corner, i]
    for i in range(_CHUNK):
        weights[0, i] += np.float32(1) - previous[i]


@_kernel
def _find(slots: np.ndarray, vertex_keys: np.ndarray, key: int) -> int:
    """The slot that holds `key`, or the free one where it belongs. Vertex 0 stands for "none"."""
    mask = len(slots) - 1
    slot = np.uint64((key >> 32) & mask)
    while slots[slot] != 0 and vertex_keys[slots[slot]] != key:
        slot = np.uint64((slot + np.uint64(1)) & np.uint64(mask))
    return slot  # type: ignore[return-value]


@_kernel
def _place(
    rgb: np.ndarray, first: int, width: int, scales: np.ndarray, vertices: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Fill in the vertices and weights of a band's pixels, and return the vertices' keys."""
    slots, vertex_keys, count = np.zeros(1 << 16, np.uint32), np.zeros(1 << 14, np.int64), 1
    points = np.zeros((_CORNERS, _CHUNK), np.float32)
    chunk_keys, chunk_weights = np.empty((_CORNERS, _CHUNK), np.int64), np.empty((_CORNERS, _CHUNK), np.float32)
    for start in range(0, len(rgb), _CHUNK):
        if count + _CORNERS * _CHUNK > len(vertex_keys):
            vertex_keys = np.concatenate((vertex_keys, vertex_keys))
            slots = np.zeros(4 * len(vertex_keys), np.uint32)
            for vertex in range(1, count):
                slots[_find(slots, vertex_keys, vertex_keys[vertex])] = vertex
        chunk = rgb[start : start + _CHUNK]
        _elevate(chunk, first + start, width, scales, points)
        _enclose(points, chunk_keys, chunk_weights)
        chunk_vertices, stored_weights = vertices[start : start + _CHUNK], weights[start : start + _CHUNK]
        for i in range(len(chunk)):
            for corner in range(_CORNERS):
                slot = _find(slots, vertex_keys, chunk_keys[corner, i])
                if slots[slot] == 0:
                    slots[slot], vertex_keys[count] = count, chunk_keys[corner, i]
                    count += 1
                chunk_vertices[i, corner] = slots[slot] - 1
                stored_weights[i, corner] = np.int32(chunk_weights[corner, i] * np.float32(_WEIGHT_UNIT - 1) + 0.5)
    return vertex_keys[1:count]


@_kernel
def _link(keys: np.ndarray, step: int, neighbours: np.ndarray) -> None:
    """Fill in each vertex's two neighbours along one axis. The keys are sorted, and their count stands for "none".

    A step keeps the keys' order, but for where they wrap round. So one merge finds them all, with no search.
    """
    stepped, none = keys + step, np.uint64(len(keys))
    first, other = np.uint64(np.argmin(stepped)), np.uint64(0)
    neighbours[:] = none
    for vertex, end in ((first, none), (np.uint64(0), first)):
        while vertex < end and other < none:
            wanted, key = stepped[vertex], keys[other]
            neighbours[0, vertex] = other if wanted == key else none
            vertex, other = vertex + np.uint64(wanted <= key), other + np.uint64(key <= wanted)
    for number in range(len(keys)):
        neighbours[1, neighbours[0, number]] = number


@_kernel
def _splat(vertices: np.ndarray, weights: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    sums[:] = 0
    for i in range(len(values)):
        value = values[i] * np.float32(1 / _WEIGHT_UNIT)
        for corner in range(_CORNERS):
            sums[vertices[i, corner]] += np.float32(weights[i, corner]) * value


@_kernel
def _blur(numbers: np.ndarray, neighbours: np.ndarray, sums: np.ndarray) -> None:
    """In place, and up to a constant factor."""
    grid, blurred = np.zeros(neighbours.shape[2], np.float32), np.zeros(neighbours.shape[2], np.float32)
    for i in range(len(sums)):
        grid[numbers[i]] += sums[i]
    for axis in range(_CORNERS):
        for vertex in range(len(grid) - 1):
            around = grid[neighbours[axis, 0, vertex]] + grid[neighbours[axis, 1, vertex]]
            blurred[vertex] = grid[vertex] + np.float32(0.5) * around
        grid, blurred = blurred, grid
    for i in range(len(sums)):
        sums[i] = grid[numbers[i]]


@_kernel
def _slice(vertices: np.ndarray, weights: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(values)):
        total = np.float32(0)
        for corner in range(_CORNERS):
            total += np.float32(weights[i, corner]) * sums[vertices[i, corner]]
        values[i] = total


def is_compiled() -> bool:
    return bool(folder := _slice.stats.cache_path) and any(Path(folder).glob("lattice._slice*.nbi"))


def bilateral_message(rgb: np.ndarray, values: np.ndarray, spatial_width: float, colour_width: float) -> np.ndarray:
    """K·values for the bilateral kernel K, normalised symmetrically: D^-½ K D^-½ with D = diag(K·1)."""
    axes = np.arange(1, _CORNERS)
    widths = np.array([spatial_width] * 2 + [colour_width] * 3)
    scales = (_CORNERS * np.sqrt(2 / 3) / np.sqrt(axes * (axes + 1)) / widths).astype(np.float32)
    vertices, weights = np.empty((values.size, _CORNERS), np.uint32), np.empty((values.size, _CORNERS), np.uint16)
    # numba compiles once per array type, and a read-only array is a type of its own.
    pixels = np.ascontiguousarray(rgb).reshape(-1, 3)
    pixels.flags.writeable = False
    edges = np.linspace(0, values.size, 2 * -(-values.size // _TWO_BANDS) + 1, dtype=int).tolist()
    bands = [slice(*ends) for ends in pairwise(edges)]

    with ThreadPoolExecutor(usable_cores()) as pool:
        keys = list(
            pool.map(lambda x: _place(pixels[x], x.start, rgb.shape[1], scales, vertices[x], weights[x]), bands)
        )
        all_keys, numbers = np.unique(np.concatenate(keys), return_inverse=True)
        neighbours = np.empty((_CORNERS, 2, len(all_keys) + 1), np.uint32)
        list(pool.map(partial(_link, all_keys), _STEPS, neighbours))
        sums = np.empty(len(numbers), np.float32)
        band_sums = np.split(sums, np.cumsum(list(map(len, keys[:-1]))))

        def filtered(flat: np.ndarray) -> np.ndarray:
            parts = [[array[band] for band in bands] for array in (vertices, weights, flat)]
            list(pool.map(_splat, *parts, band_sums))
            _blur(numbers, neighbours, sums)
            list(pool.map(_slice, *parts, band_sums))
            return flat

        norm = np.sqrt(filtered(np.ones(values.size, np.float32)))
        message = filtered(values.ravel() / norm)
    message /= norm
    return message.reshape(values.shape)
