"""A georeferenced mask as GeoJSON polygons, in longitude and latitude, with their holes and areas."""

import json
from collections.abc import Iterable, Iterator
from itertools import batched, product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from rasterio import features, warp

from mmseg_svl.imaging.georeference import Georeference
from mmseg_svl.imaging.raster_windows import Canvas
from mmseg_svl.imaging.rasters import open_quietly, using_gdal
from mmseg_svl.imaging.stored import reading_header
from mmseg_svl.utils.errors import UserError

_BLOCK = 4096
_DIGITS = 8  # a millimetre
Rings = list[np.ndarray]  # the outline and then the holes, each N×2 in pixels


def _rings(shapes: Iterable[tuple[dict, Any]], left: int = 0, top: int = 0) -> Iterator[Rings]:
    return ([np.add(ring, (left, top)) for ring in shape["coordinates"]] for shape, _ in shapes)


def _regions(raster: Any, scratch: Path) -> Iterator[Rings]:
    """GDAL holds all the polygons that it traces. So it traces a block's own, and at last those that cross blocks."""
    with Canvas(scratch, raster.shape, None, None) as crossing:
        for top, left in product(*(range(0, side, _BLOCK) for side in raster.shape)):
            rows, columns = (slice(x, min(x + _BLOCK, side)) for x, side in zip((top, left), raster.shape))
            mask = raster.read(1, window=((top, rows.stop), (left, columns.stop))) > 0
            count, regions = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
            at_an_edge = np.zeros(count, bool)
            at_an_edge[np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])] = True
            crossing.write(rows, columns, crosses := mask & at_an_edge[regions])
            with reading_header():  # as in `outlines.trace`
                inside = list(features.shapes(mask.view(np.uint8), mask & ~crosses))
            yield from _rings(inside, left, top)
    with open_quietly(scratch) as rest:
        yield from _rings(features.shapes(rasterio.band(rest, 1), rasterio.band(rest, 1)))


def _signed_area(ring: np.ndarray) -> float:
    x, y = (ring - ring[0]).T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def _features(regions: Iterable[Rings], place: Georeference) -> Iterator[dict]:
    polygons, areas = [], []
    for rings in regions:
        pixels = [_signed_area(ring) for ring in rings]
        area = (abs(pixels[0]) - sum(map(abs, pixels[1:]))) * place.pixel_area(*rings[0].mean(0)[::-1])
        areas.append(None if np.isnan(area) else float(f"{area:.8g}"))
        # GeoJSON wants an outline counter-clockwise, and a hole clockwise.
        turns = (1 if (x * place.transform.determinant > 0) == (n == 0) else -1 for n, x in enumerate(pixels))
        placed = [np.transpose(place.transform @ tuple(ring[::turn].T)).tolist() for ring, turn in zip(rings, turns)]
        polygons.append({"type": "Polygon", "coordinates": placed})
    for polygon, area in zip(warp.transform_geom(place.crs, "EPSG:4326", polygons, precision=_DIGITS), areas):
        yield {"type": "Feature", "properties": {"area_m2": area}, "geometry": polygon}


def write_geojson(tiff: Path, out: Path) -> None:
    with using_gdal(), open_quietly(tiff) as raster, out.open("w", encoding="ascii") as file:
        if not ((place := Georeference.of(raster)) and place.is_on_a_map):
            raise UserError("it needs a raster with a reference system and a transform")
        file.write('{"type": "FeatureCollection", "features": [')
        batches = batched(_regions(raster, out.with_suffix(".tif")), 1000)
        for index, feature in enumerate(feature for batch in batches for feature in _features(batch, place)):
            file.write(("," if index else "") + "\n" + json.dumps(feature, separators=(",", ":")))
        file.write("\n]}\n")
