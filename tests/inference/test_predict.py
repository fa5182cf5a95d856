"""`predict` and `ShadowDetector` on files as people save them."""

import csv
import shutil
import signal
import sys
import time

import numpy as np
import pytest
import tiny
import torch
from PIL import Image

from mmseg_svl import ShadowDetector, ShadowResult, UserError
from mmseg_svl.imaging import stored
from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.synthetic import shadow_scene

RGB = shadow_scene(np.random.default_rng(3), (60, 40))[0]
PHOTO = Image.fromarray(RGB)


@pytest.fixture(scope="module")
def detector(model):
    return ShadowDetector.load(model)


@pytest.fixture
def predict(cli, model, tmp_path):
    (tmp_path / "in").mkdir()
    return lambda *flags, **status: cli(
        "predict", tmp_path / "in", "--out", tmp_path / "out", "--model", model, *flags, **status
    )


def written(folder):
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*.png"))


def test_formats_and_modes(predict, detector, tmp_path):
    grey, palette, exif = PHOTO.convert("L"), PHOTO.quantize(), Image.Exif()
    exif[274] = 6
    exact = {"a.PNG": PHOTO, "b.tiff": PHOTO, "c.bmp": PHOTO, "rgba.png": PHOTO.convert("RGBA")}
    exact |= {"cmyk.tif": PHOTO.convert("CMYK"), "grey.png": grey, "palette.png": palette}
    lossy = {"d.JPG": PHOTO, "e.webp": PHOTO, "cmyk_j.jpg": PHOTO.convert("CMYK")}
    for name, image in (exact | lossy).items():
        image.save(tmp_path / "in" / name, **({"quality": 98} if name in lossy else {}))
    Image.fromarray(np.asarray(grey) * np.uint16(257)).save(tmp_path / "in/deep.png")
    for name in ("turned.png", "turned_t.tif", "turned_j.jpg"):
        PHOTO.rotate(90, expand=True).save(
            tmp_path / "in" / name, exif=exif, **({"quality": 98} if "jpg" in name else {})
        )
    shutil.copy(tiny.ROOT / "tests/fixtures/scene.heic", tmp_path / "in")  # pi-heif only decodes
    predict()
    lossy["turned_j.jpg"] = lossy["scene.heic"] = PHOTO
    assert 0.05 < detector(PHOTO).shadow_ratio < 0.95
    for name, image in (exact | lossy | {"deep.png": grey, "turned.png": PHOTO, "turned_t.tif": PHOTO}).items():
        mask = tiny.pixels(tmp_path / "out" / f"{name.split('.')[0]}.png")
        assert np.mean(mask == 255 * detector(np.asarray(image.convert("RGB"))).mask) >= (
            0.97 if name in lossy else 1
        ), name


@pytest.mark.parametrize("flags", [["--crf"], ["--no-crf"], ["--tile", "128"]])
def test_a_mask_has_its_images_size(predict, flags, tmp_path):
    sizes = [(333, 500), (1, 1), (1500, 2)]
    for size in sizes:
        PHOTO.resize(size).save(tmp_path / f"in/{size}.png")
    predict(*flags, "--save", "mask,prob,overlay")
    for size in sizes:
        for name in (f"{size}.png", f"_probability/{size}.png", f"_overlay/{size}.jpg"):
            assert Image.open(tmp_path / "out" / name).size == size


def test_each_of_the_heads_maps_gets_a_file(weights, photo, tmp_path, cli):
    tiny.train(tiny.config("svl_open.py", weights, tmp_path))
    cli("export", tmp_path / "iter_2.pth", "--out", tmp_path / "model")
    command = ["predict", photo, "--model", tmp_path / "model", "--out", tmp_path / "out", "--save", "maps"]
    cli(*command)
    result = ShadowDetector.load(tmp_path / "model")(photo)
    assert written(tmp_path / "out") == [f"_maps/{photo.stem}.{name}.png" for name in ("global", "local")]
    assert np.array_equal(tiny.pixels(tmp_path / f"out/_maps/{photo.stem}.local.png"), result.map_levels("local"))
    assert result.map_levels("local").shape == (48, 64) and "1 already done" in cli(*command)


def test_names_clutter_and_broken_files(predict, tmp_path):
    names = ["a/x.jpg", "b/x.jpg", "x.jpg", "x.png", "-é 影.v2.jpg", "=1+1.jpg"]
    for name in names:
        write_image(tmp_path / "in" / name, RGB)
    for name in ("Thumbs.db", ".DS_Store", "._x.jpg", "notes.txt", "empty.jpg"):
        (tmp_path / "in" / name).touch()
    (tmp_path / "in/cut.jpg").write_bytes((tmp_path / "in/x.jpg").read_bytes()[:900])
    output = predict(status=1)
    assert "empty.jpg: the file is empty" in output and "cut.jpg: can't be read" in output and "2 failed" in output
    assert written(tmp_path / "out") == ["-é 影.v2.png", "=1+1.png", "a/x.png", "b/x.png", "x.jpg.png", "x.png.png"]
    rows = list(csv.DictReader((tmp_path / "out/shadow_ratios.csv").open(encoding="utf-8")))
    assert rows[1]["mask"] == "'=1+1.png" and len(rows) == 6
    assert float(rows[2]["shadow_ratio"]) == pytest.approx(np.mean(tiny.pixels(tmp_path / "out/a/x.png") > 0), abs=1e-6)


def test_inputs_and_other_peoples_files_are_never_overwritten(predict, model, tmp_path, cli):
    PHOTO.save(tmp_path / "in/x.png")
    assert "inputs would be" in cli(
        "predict", tmp_path / "in", "--out", tmp_path / "in", "--model", model, "--overwrite", status=1
    )
    shutil.copytree(tmp_path / "in", tmp_path / "out")
    assert "--overwrite" in predict(status=1)
    assert all(np.array_equal(tiny.pixels(tmp_path / folder / "x.png"), RGB) for folder in ("in", "out"))


def test_an_image_past_the_limit_is_refused_from_its_header(predict, tmp_path):
    assert stored.MAX_PIXELS > 20_000**2
    (tmp_path / "in/huge.ppm").write_bytes(b"P6 30000 20000 255\n")
    assert "500 megapixels" in predict(status=1)


def test_arrays_and_pil_images(detector, tmp_path):
    PHOTO.save(tmp_path / "x.png")
    strided = np.repeat(RGB[..., ::-1], 2, axis=1)[:, ::2, ::-1]
    expected = detector(tmp_path / "x.png")
    for result in detector([RGB, strided, PHOTO, str(tmp_path / "x.png")]):
        assert np.array_equal(result.mask, expected.mask)
    assert np.array_equal(expected.mask, expected.probability > 0.5) and expected.overlay().shape == RGB.shape
    for wrong in (RGB / 255, RGB.transpose(2, 0, 1)):
        with pytest.raises(UserError, match=r"uint8 and shape \(height, width, 3\)"):
            detector(wrong)


def test_a_files_bytes_are_read_as_the_file_is(detector, tmp_path):
    for name in ("x.jpg", "x.tif"):
        PHOTO.save(file := tmp_path / name)
        assert np.array_equal(detector(file.read_bytes()).levels, detector(file).levels)
    for content, cause in {b"": "is empty", b"x.jpg": "not an image", file.read_bytes()[:-99]: "can't be read"}.items():
        with pytest.raises(UserError, match=f"^The given bytes: .*{cause}"):
            detector(content)


def test_a_threshold_is_that_of_the_models_own_probability(predict, detector, model, tmp_path):
    square = np.asarray(PHOTO.resize((48, 48)))  # the size of the head's map, so nothing is interpolated
    probability = detector(square).probability
    for threshold in (0.1, 0.9):
        mask = ShadowDetector.load(model, threshold=threshold)(square).mask
        assert np.array_equal(*(x[np.abs(probability - threshold) > 0.01] for x in (mask, probability > threshold)))
    write_image(tmp_path / "in/x.png", square)
    predict()
    assert "1 predicted" in predict("--threshold", 0.9) and np.array_equal(
        tiny.pixels(tmp_path / "out/x.png") > 0, mask
    )
    assert "between 0 and 1" in predict("--threshold", 50, status=1)


def test_uncertainty_runs_from_sure_to_a_toss_up():
    results = (ShadowResult(RGB, np.full((60, 40), level, np.uint8)) for level in (0, 255, 64, 128))
    assert [result.uncertainty for result in results] == pytest.approx([0, 0, 0.5, 1], abs=0.01)


def test_compiling_changes_no_mask():
    folder, photos = tiny.VERSION_1, [RGB, RGB[::-1], RGB[:, ::-1]]
    options = {"model": folder / "model", "backbone": folder / "backbone", "device": "cpu"}
    with torch.compiler.set_stance(force_backend="eager"):  # traced as ever, but with no C++ to wait for
        compiled = ShadowDetector.load(**options, compile=True)(photos)
    for ours, plain in zip(compiled, ShadowDetector.load(**options)(photos)):
        assert np.abs(ours.probability - plain.probability).max() < 0.01


def test_a_killed_run_is_finished_by_the_next(predict, model, detector, tmp_path):
    for index in range(150):
        PHOTO.save(tmp_path / f"in/{index:03}.png")
    out = tmp_path / "out"
    process = tiny.start(sys.executable, "-m", "mmseg_svl", "predict", tmp_path / "in", "--out", out, "--model", model)
    while not (out / "020.png").exists() and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(signal.SIGKILL)
    tiny.finish(process, succeeds=False)
    stamp = (out / "000.png").stat().st_mtime_ns
    predict()
    assert (out / "000.png").stat().st_mtime_ns == stamp and len(written(out)) == 150
    assert all(np.mean((tiny.pixels(file) > 0) == detector(RGB).mask) > 0.99 for file in out.glob("*0.png"))
