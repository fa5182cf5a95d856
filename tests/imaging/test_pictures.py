"""Images as cameras and sensors save them."""

import csv
import os
import struct

import numpy as np
import pytest
import rasterio
import tiny
from PIL import Image, ImageCms
from rasterio.enums import ColorInterp

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.imaging.images import read_image, resize
from mmseg_svl.imaging.synthetic import shadow_scene

RGB = shadow_scene(np.random.default_rng(3), (60, 80))[0].clip(1)
LOW, HIGH = np.percentile(RGB, [2, 98], axis=(0, 1))
STRETCHED = np.rint((255 * (RGB - LOW) / (HIGH - LOW)).clip(0, 255))
NOISE = np.random.default_rng(0).integers(1, 255, (60, 80, 1), dtype=np.uint8)
DEEP = RGB.astype(np.uint16)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PLACED = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 4e6)}


def shows(file, expected, tolerance=1, **options):
    return np.abs(read_image(file, **options) - np.asarray(expected, float)).max() <= tolerance


@pytest.fixture(scope="module")
def detector(model):
    return ShadowDetector.load(model)


@pytest.mark.parametrize("bits", [10, 11, 12, 14])
@pytest.mark.parametrize("name", ["x.tif", "x.png"])
def test_a_sensors_values_are_stretched_whatever_its_hot_pixels(bits, name, tmp_path):
    values = DEEP << (bits - 8)
    values[0, :3] = 65535
    assert np.abs(read_image(tiny.write_raster(tmp_path / name, values)) - STRETCHED)[1:].max() <= 4


def test_only_a_finished_picture_is_scaled_by_its_range(tmp_path):
    for values in (DEEP * 257, DEEP << 8, RGB / np.float32(255)):
        assert shows(tiny.write_raster(tmp_path / "finished.tif", values), RGB, 0)
        assert shows(tiny.write_raster(tmp_path / "placed.tif", values, **PLACED), STRETCHED)
    assert shows(tiny.write_raster(tmp_path / "radiance.tif", RGB * np.float32(7.5)), STRETCHED)
    assert shows(tiny.write_raster(tmp_path / "signed.tif", RGB.astype(np.int16) - 99), STRETCHED)
    Image.fromarray(DEEP[..., 0] * 16).save(tmp_path / "night.tif", icc_profile=PROFILE)
    assert shows(tmp_path / "night.tif", RGB[..., :1] // 16, 0)


def test_a_fourth_band_is_never_composited(detector, tmp_path):
    assert shows(tiny.write_raster(tmp_path / "infrared.tif", np.dstack([RGB, NOISE])), RGB, 0)
    assert shows(tiny.write_raster(tmp_path / "zeros.tif", np.dstack([RGB, 0 * NOISE])), RGB, 0)
    valid = (NOISE > 50).astype(np.uint8) * 255
    assert np.array_equal(
        detector(tiny.write_raster(tmp_path / "x.tif", np.dstack([RGB, valid]))).valid, valid[..., 0] > 0
    )


def test_many_bands_are_named_by_the_file_or_by_the_user(model, detector, tmp_path, cli):
    file = tiny.write_raster(tmp_path / "in/x.tif", np.dstack([NOISE, RGB[..., ::-1], NOISE]), photometric="minisblack")
    predict = ["predict", file, "--model", model, "--out", tmp_path / "out"]
    for flags in ([], ["--bands", "4,3,6"]):
        assert "--bands" in (output := cli(*predict, *flags, status=1)) and "damaged" not in output
    assert "counted from 1" in cli(*predict, "--bands", "0,1,2", status=1)
    cli(*predict, "--bands", "4,3,2")
    assert np.array_equal(tiny.pixels(tmp_path / "out/x.png") > 0, detector(RGB).mask)
    folders = ["--images", file.parent, "--masks", tmp_path / "out", "--bands", "4,3,2"]
    assert "1 usable" in cli("check-data", *folders) and "Hard" in cli("evaluate", tmp_path / "out", *folders)
    with rasterio.open(file, "r+") as raster:
        raster.descriptions = ("coastal", "Blue", "Green", "Red", "red edge")
    assert shows(file, RGB, 0)
    with rasterio.open(file, "r+") as raster:
        raster.descriptions = [""] * 5
        raster.colorinterp = [ColorInterp[name] for name in ("gray", "blue", "green", "red", "undefined")]
    assert shows(file, RGB, 0)


@pytest.mark.parametrize("flags", [[], ["--tile", "64"]])
def test_nodata_is_neither_shadow_nor_part_of_the_total(flags, model, tmp_path, cli):
    def with_margin(values, fill):
        return np.pad(values, ((7, 0), (0, 40), (0, 0)), constant_values=fill)

    folder, opaque = tmp_path / "in", np.dstack([RGB, 0 * NOISE + 255])
    tiny.write_raster(folder / "clean.tif", RGB)
    tiny.write_raster(folder / "nodata.tif", with_margin(RGB, 0), nodata=0)
    tiny.write_raster(folder / "nan.tif", with_margin(RGB / np.float32(255), np.nan))
    tiny.write_raster(folder / "transparent.png", with_margin(opaque, 0))
    tiny.write_raster(folder / "void.tif", 0 * RGB, nodata=0)
    cli("predict", folder, "--model", model, "--out", tmp_path / "out", *flags)
    expected = with_margin(tiny.pixels(tmp_path / "out/clean.png")[..., None], 0)[..., 0]
    for name in ("nodata", "nan", "transparent"):
        assert np.array_equal(tiny.pixels(tmp_path / f"out/{name}.png"), expected)
    *ratios, void = (row["shadow_ratio"] for row in csv.DictReader((tmp_path / "out/shadow_ratios.csv").open()))
    assert len(set(ratios)) == 1 and float(ratios[0]) > 0.05 and void == ""


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["x.png", "x.tif"])
def test_every_orientation(orientation, name, tmp_path):
    from PIL import ImageOps

    photo = Image.fromarray(RGB)
    photo.getexif()[274] = orientation
    photo.save(tmp_path / name, exif=photo.getexif())
    assert shows(tmp_path / name, ImageOps.exif_transpose(photo), 0)


def test_faulty_metadata_takes_nothing_from_the_pixels(tmp_path):
    def tiff(*entries):
        return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)

    turned, resolution_as_text = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72")
    photo = Image.fromarray(RGB)
    cases = [
        (photo.rotate(90, expand=True), {"exif": tiff(turned, resolution_as_text)}),
        (photo, {"exif": b"Exif\0\0" + bytes(12)}),
        (photo, {"exif": tiff(struct.pack("<HHI4s", 274, 2, 3, b"up"))}),
        (photo.convert("CMYK"), {"icc_profile": bytes(200)}),
    ]
    for image, metadata in cases:
        image.save(tmp_path / "x.jpg", quality=100, subsampling=0, **metadata)
        assert shows(tmp_path / "x.jpg", RGB, 5)


def test_each_page_gets_a_mask_and_a_phones_preview_does_not(model, detector, tmp_path, cli):
    pages = [Image.fromarray(x).convert("L") for x in (RGB, RGB[::-1], RGB[:, ::-1])]
    (folder := tmp_path / "in").mkdir()
    for name in ("scan.tif", "clip.gif", "moving.png"):
        pages[0].save(folder / name, save_all=True, append_images=pages[1:])
    pages[0].save(folder / "phone.jpg", "MPO", save_all=True, append_images=[pages[1].resize((8, 6))])
    cli("predict", folder, "--model", model, "--out", tmp_path / "out")
    for name in ("scan", "clip", "moving"):
        for number, page in enumerate(pages):
            assert np.array_equal(tiny.pixels(tmp_path / f"out/{name}/{number:06}.png") > 0, detector(page).mask)
    assert (
        tiny.pixels(tmp_path / "out/phone.png").shape == (60, 80)
        and len(list(detector.pages(folder / "scan.tif"))) == 3
    )
    with pytest.raises(UserError, match="3 pages"):
        detector(folder / "scan.tif")


def test_no_odd_file_stops_or_hangs_a_batch(model, tmp_path, cli):
    folder, long = tmp_path / "in", "n" * 251
    whole = tiny.write_raster(folder / "whole.tif", RGB).read_bytes()
    (folder / "cut.tif").write_bytes(whole[: len(whole) // 2])
    (folder / os.fsdecode(b"caf\xe9.tif")).write_bytes(whole)
    for name in (f"{long}.jpg", f"{long}.bmp", f"{long[1:]}.jpg"):
        Image.fromarray(RGB).save(folder / name)
    Image.fromarray(RGB).resize((70_000, 2)).save(folder / "wide.png")
    os.mkfifo(folder / "pipe.jpg")
    (folder / "dangling.jpg").symlink_to("nowhere")
    process = tiny.start(
        tiny.COMMAND, "predict", folder, "--model", model, "--out", tmp_path / "out", "--save", "mask,overlay"
    )
    output = tiny.finish(process, succeeds=False, timeout=120)
    assert "4 predicted, 0 already done, 5 failed" in output and "pipe.jpg: not a regular file" in output
    assert all(name in output for name in ("cut.tif", "dangling.jpg", f"{long}.bmp"))
    assert tiny.pixels(tmp_path / "out/wide.png").shape == (2, 70_000) and (tmp_path / "out/_overlay/wide.jpg").exists()


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest", "lanczos"])
@pytest.mark.parametrize("shape", [(196, 196), (250, 1800), (400, 70), (300, 500)])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_a_large_image_is_resized_just_as_pillow_does_it(interpolation, shape, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (300, 2101, *channels), np.uint8)
    expected = Image.fromarray(pixels).resize(shape[::-1], Image.Resampling[interpolation.upper()])
    assert np.array_equal(resize(pixels, shape, interpolation), expected)
