"""Georeferenced rasters keep their place, at any size."""

import csv
import json

import numpy as np
import pytest
import rasterio
import tiny
from rasterio import features, warp
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine, from_origin

from mmseg_svl import ShadowDetector
from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.synthetic import shadow_scene

RGB = np.vstack(
    [np.hstack([shadow_scene(np.random.default_rng([y, x]), (180, 200))[0] for x in range(3)]) for y in range(2)]
)
RGB = np.maximum(RGB, 1)
RGB[:, :40] = RGB[-25:] = 0
UTM = {"crs": "EPSG:32633", "transform": from_origin(500_000, 5_000_000, 0.5, 0.5)}
# With the square metres of a pixel, worked out by hand on the WGS 84 ellipsoid.
PLACES = {
    "metres": (UTM, 0.25),
    "turned, in feet": ({"crs": "EPSG:2263", "transform": Affine(1.6, 1.2, 990_000, 1.2, -1.6, 200_000)}, 0.371614),
    "degrees": ({"crs": "EPSG:4326", "transform": from_origin(10, 60, 1e-5, 1e-5)}, 1.11412 * 0.55800),
    "web mercator": ({"crs": "EPSG:3857", "transform": from_origin(0, 8_399_738, 1, 1)}, 0.25084),
}


@pytest.fixture
def predict(model, cli, tmp_path):
    def run(file, save, *flags, out="out", status=0):
        output = cli("predict", file, "--model", model, "--out", tmp_path / out, "--save", save, *flags, status=status)
        return output if status else next(csv.DictReader((tmp_path / out / "shadow_ratios.csv").open()))

    return run


@pytest.mark.parametrize("name", PLACES)
def test_masks_polygons_and_areas_lie_where_the_raster_does(name, predict, tmp_path, monkeypatch):
    monkeypatch.setattr("mmseg_svl.imaging.geojson._BLOCK", 150)
    (place, pixel), out = PLACES[name], tmp_path / "out"
    row = predict(tiny.write_raster(tmp_path / "x.tif", RGB, nodata=0, **place), "mask,geotiff,geojson")
    mask = tiny.pixels(out / "x.png") > 0
    assert 0.05 < mask.mean() < 0.8 and float(row["shadow_m2"]) == pytest.approx(mask.sum() * pixel, rel=1e-3)
    with rasterio.open(out / "x.png") as png, rasterio.open(out / "_geotiff/x.tif") as tiff:
        assert png.crs == tiff.crs == place["crs"]
        assert png.transform.almost_equals(place["transform"], 1e-12) and tiff.transform == place["transform"]
        assert tiff.profile["tiled"] and tiff.compression and np.array_equal(tiff.read_masks(1) > 0, RGB.any(2))
        assert np.array_equal(tiff.read(1) == 1, mask)

    found = json.loads((out / "_geojson/x.geojson").read_text())["features"]
    polygons = warp.transform_geom("EPSG:4326", place["crs"], [x["geometry"] for x in found])
    assert np.array_equal(features.rasterize(polygons, mask.shape, transform=place["transform"]), mask)
    assert len(found) == len(list(features.shapes(mask.view(np.uint8), mask)))  # none is cut at a block's edge
    assert sum(x["properties"]["area_m2"] for x in found) == pytest.approx(float(row["shadow_m2"]), rel=1e-4)
    for feature in found:
        rings = [(np.array(ring) - ring[0]).T for ring in feature["geometry"]["coordinates"]]
        assert [x[:-1] @ y[1:] > x[1:] @ y[:-1] for x, y in rings] == [True] + [False] * (len(rings) - 1)


def test_it_is_tiled_with_no_flag_everywhere(predict, model, tmp_path):
    file, detector = tiny.write_raster(tmp_path / "x.tif", RGB, **UTM), ShadowDetector.load(model)
    predict(file, "prob")
    tiled = detector(RGB, tile=224).levels
    for levels in (tiny.pixels(tmp_path / "out/_probability/x.png"), detector(file.read_bytes()).levels):
        assert np.array_equal(levels, tiled)
    assert not np.array_equal(detector(RGB).levels, tiled)
    small = tiny.write_raster(tmp_path / "small.tif", RGB[:, :512], **UTM)
    assert np.array_equal(detector(small).levels, detector(RGB[:, :512]).levels)


@pytest.mark.parametrize("kind", ["nodata", "alpha", "sensor"])
def test_by_windows_it_gets_the_same_files_and_has_no_limit(kind, predict, tmp_path, monkeypatch):
    values, options = {
        "nodata": (RGB, {"nodata": 0}),
        "alpha": (np.dstack([RGB, RGB.any(2) * np.uint8(255)]), {}),
        "sensor": (np.dstack([RGB, RGB[..., 0]]) * np.uint16(7), {"nodata": 0}),
    }[kind]
    file, save = tiny.write_raster(tmp_path / "x.tif", values, **UTM, **options), "mask,prob,overlay,geotiff,geojson"
    whole = predict(file, save)
    monkeypatch.setattr("mmseg_svl.inference.job._LARGE", 1000)
    monkeypatch.setattr("mmseg_svl.imaging.stored.MAX_PIXELS", 224 * 600)
    windowed = predict(file, save, out="windows")
    files = [sorted(x.relative_to(tmp_path / out) for x in (tmp_path / out).rglob("*")) for out in ("out", "windows")]
    assert files[0] == files[1]
    for name in ("x.png", "_geotiff/x.tif"):
        same = np.mean(tiny.pixels(tmp_path / "out" / name) == tiny.pixels(tmp_path / "windows" / name))
        assert same >= (0.99 if kind == "sensor" else 1)  # its stretch comes from a sample
    for key in ("shadow_ratio", "uncertainty", "shadow_m2"):
        assert float(windowed[key]) == pytest.approx(float(whole[key]), rel=0.05 if kind == "sensor" else 1e-5)
    assert "too large for a labelling tool" in predict(file, "labelme", status=1)


def test_a_world_file_and_control_points_are_kept(predict, tmp_path):
    write_image(tmp_path / "x.jpg", RGB[:99, :99])
    (tmp_path / "x.jgw").write_text("2\n0\n0\n-2\n101\n499\n")
    assert predict(tmp_path / "x.jpg", "mask")["shadow_m2"] == ""  # it names no units
    with rasterio.open(tmp_path / "out/x.png") as mask:
        assert mask.transform == from_origin(100, 500, 2, 2)
    points = [
        GroundControlPoint(row, column, 10 + column / 1e4, 50 - row / 1e4) for row in (0, 99) for column in (0, 99)
    ]
    predict(tiny.write_raster(tmp_path / "y.tif", RGB[:99, :99], gcps=points, crs="EPSG:4326"), "mask,geotiff")
    for name in ("y.png", "_geotiff/y.tif"):
        with rasterio.open(tmp_path / "out" / name) as mask:
            assert [x.x for x in mask.gcps[0]] == [x.x for x in points] and mask.gcps[1] == "EPSG:4326"


def test_a_photograph_has_no_polygons_on_the_map_but_gets_the_rest(predict, photo, tmp_path):
    assert "needs a raster with a reference system" in predict(photo, "mask,geojson,geotiff", status=1)
    assert (tmp_path / "out" / photo.name).exists() and (tmp_path / f"out/_geotiff/{photo.stem}.tif").exists()
    assert not list((tmp_path / "out").rglob(".partial*"))
