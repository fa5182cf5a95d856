"""Where a raster lies on the Earth, and how much ground its pixels cover."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio import warp

from mmseg_svl.imaging.stored import Shape, reading_header

_GEOCENTRIC = "EPSG:4978"  # metres in three dimensions, so neither a pole nor the date line is special
_CELLS = 64  # on a side, in each of which all pixels count as equally large
_FAITHFUL = 0.01  # a projection that keeps areas this well is taken at its word, as a GIS takes it


@dataclass(frozen=True, eq=False)
class Georeference:
    """The fields are rasterio's. A raster that is not rectified has control points, and no transform."""

    shape: Shape
    crs: Any
    transform: Any
    gcps: Any = None
    rpcs: Any = None

    @staticmethod
    def of(raster: Any) -> "Georeference | None":
        (points, their_crs), transform = raster.gcps, None if raster.transform.is_identity else raster.transform
        if not (raster.crs or transform or points or raster.rpcs):
            return None
        return Georeference(raster.shape, raster.crs or their_crs, transform, points or None, raster.rpcs)

    def profile(self) -> dict[str, Any]:
        """For `rasterio.open`."""
        return {key: value for key in ("crs", "transform", "gcps", "rpcs") if (value := getattr(self, key))}

    def sidecar(self) -> bytes:
        """The `.aux.xml` by which GDAL and QGIS place a PNG or a JPEG. It doesn't depend on the picture's size."""
        with tempfile.TemporaryDirectory() as folder, reading_header():
            rasterio.open(Path(folder, "x.png"), "w", "PNG", 1, 1, 1, dtype="uint8", **self.profile()).close()
            return Path(folder, "x.png.aux.xml").read_bytes()

    @property
    def is_on_a_map(self) -> bool:
        return bool(self.transform and self.crs and (self.crs.is_geographic or self.crs.is_projected))

    @cached_property
    def _pixel_areas(self) -> np.ndarray:
        """Square metres, in each cell. Web Mercator's own metres would double an area at 45°."""
        rows, columns = np.meshgrid(*((np.arange(_CELLS) + 0.5) * side / _CELLS for side in self.shape), indexing="ij")
        nominal = self.crs.is_projected and abs(self.transform.determinant) * self.crs.linear_units_factor[1] ** 2

        def on_the_ground(across: float, down: float) -> np.ndarray:
            x, y = self.transform @ (columns.ravel() + across, rows.ravel() + down)
            return np.transpose(warp.transform(self.crs, _GEOCENTRIC, x, y, 0 * x))

        try:
            sides = on_the_ground(0.5, 0) - on_the_ground(-0.5, 0), on_the_ground(0, 0.5) - on_the_ground(0, -0.5)
        except rasterio._err.CPLE_BaseError:  # not the Earth, or beyond its projection's edge
            return np.full(rows.shape, nominal or np.nan)
        areas = np.linalg.norm(np.cross(*sides), axis=1).reshape(rows.shape)
        return np.full(rows.shape, nominal) if np.allclose(areas, nominal, _FAITHFUL, 0) else areas

    def pixel_area(self, row: Any, column: Any) -> Any:
        cells = (np.minimum(np.multiply(x, _CELLS) // side, _CELLS - 1) for x, side in zip((row, column), self.shape))
        return self._pixel_areas[tuple(np.asarray(x, int) for x in cells)]

    def area(self, mask: np.ndarray, top: int = 0, left: int = 0) -> float:
        """Of a mask of the raster, or of a window of it, in square metres. NaN where the file doesn't say enough."""
        if not self.is_on_a_map:
            return float("nan")
        edges = [np.unique(np.linspace(0, side, _CELLS + 1, dtype=int)) for side in mask.shape]
        counts = np.add.reduceat(
            [np.count_nonzero(x, axis=0) for x in np.split(mask, edges[0][1:-1])], edges[1][:-1], 1
        )
        rows, columns = ((x[:-1] + x[1:]) // 2 for x in edges)
        return float((counts * self.pixel_area(top + rows[:, None], left + columns)).sum())
