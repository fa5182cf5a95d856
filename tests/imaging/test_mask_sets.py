"""A mask means what its set means, in every reader."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.dataset import Compose
from mmseg.registry import DATASETS
from PIL import Image, ImageFilter

from mmseg_svl import UserError
from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.synthetic import shadow_scene

LOAD = [{"type": "LoadImageFromFile", "_scope_": "mmseg_svl"}, {"type": "LoadShadowMask"}]
SHAPE = (48, 64)
SCENES = [shadow_scene(np.random.default_rng(seed), SHAPE) for seed in range(2)]
TRUTHS = [*(mask for _, mask in SCENES), np.zeros(SHAPE, bool), np.ones(SHAPE, bool)]
VOID = np.arange(SHAPE[1]) < np.full((SHAPE[0], 1), 5)


def paint(background, shadow, suffix=".png", dtype=np.uint8, void=None, **options):
    def write(stem, truth):
        values = np.array([background, shadow], dtype)[truth.view(np.uint8)]
        if void is not None:
            values[VOID] = void
        if suffix == ".jpg":
            return Image.fromarray(values).save(f"{stem}.jpg", quality=95)
        return tiny.write_raster(Path(f"{stem}{suffix}"), values, **options)

    return write


def palette(colours, background=0, shadow=1, void=None, suffix=".png"):
    def write(stem, truth):
        indices = np.where(truth, shadow, background)
        image = Image.fromarray((indices if void is None else np.where(VOID, void, indices)).astype(np.uint8))
        image.putpalette(colours)
        image.save(f"{stem}{suffix}")

    return write


def soft(background, shadow):
    def write(stem, truth):
        blurred = np.asarray(Image.fromarray(truth * np.uint8(255)).filter(ImageFilter.GaussianBlur(0.4))) / 255
        write_image(f"{stem}.png", np.rint(background + (shadow - background) * blurred).astype(np.uint8))

    return write


ENCODINGS = {
    "0/255": paint(0, 255),
    "0/1": paint(0, 1),
    "1/2": paint(1, 2),
    "64/255": paint(64, 255),
    "soft 64/200": soft(64, 200),
    "soft 0/255": soft(0, 255),
    "1 in red": paint((0, 0, 0), (1, 0, 0)),
    "1 in blue": paint((0, 0, 0), (0, 0, 1)),
    "1 in 16-bit RGB": paint((0, 0, 0), (1, 1, 1), dtype=np.uint16),
    "16 bits": paint(0, 65535, dtype=np.uint16),
    "floats": paint(0, 1, ".tif", np.float32),
    "white in alpha": paint((255, 255, 255, 0), (255, 255, 255, 255)),
    "black in alpha": paint((0, 0, 0, 0), (0, 0, 0, 255)),
    "red in a TIFF's alpha": paint((255, 0, 0, 0), (255, 0, 0, 255), ".tif"),
    "red first": palette([255, 0, 0, 0, 0, 0], 1, 0, suffix=".gif"),
    "black first": palette([0, 0, 0, 0, 0, 90]),
    "two colours": palette([250, 230, 30, 70, 0, 80]),
    "background as nodata": paint(0, 1, ".tif", nodata=0),
    "suffix _mask": paint(0, 255, "_mask.png"),
    "suffix _gt": paint(0, 1, "_gt.png"),
    "void 255": paint(0, 1, void=255),
    "void nodata": paint(0, 1, ".tif", np.int16, void=-9999, nodata=-9999),
    "void in a palette": palette([0, 0, 0, 128, 0, 0, *[9] * 759, 224, 224, 192], void=255),
    "JPEG 0/1": paint(0, 1, ".jpg"),
    "JPEG 64/255": paint(64, 255, ".jpg"),
    "JPEG green": paint((0, 0, 0), (0, 255, 0), ".jpg"),
}


def write_set(root, encodings, truths=TRUTHS):
    (root / "masks").mkdir()
    for index, (truth, encode) in enumerate(zip(truths, encodings)):
        write_image(root / f"images/{index}.png", SCENES[index % 2][0])
        write_image(root / f"exact/{index}.png", truth)
        encode(root / f"masks/{index}", truth)
    return ["--images", root / "images", "--masks", root / "masks"]


def labels(root, **options):
    config = {"type": "ShadowDataset", "data_root": str(root), "images": "images", "masks": "masks", "pipeline": LOAD}
    dataset = DATASETS.build(config | options | {"serialize_data": False})  # which collects all garbage
    return np.array([dataset[index]["gt_seg_map"] for index in range(len(dataset))])


def ber(cli, root, *flags):
    cli("evaluate", root / "exact", "--masks", root / "masks", "--json", root / "out.json", *flags)
    return json.loads((root / "out.json").read_text())[0]["ber"]


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_reader_gives_the_same_shadow(name, tmp_path, cli):
    folders = write_set(tmp_path, [ENCODINGS[name]] * 4)
    expected, tolerance = np.where(VOID & name.startswith("void"), 255, TRUTHS), 0.02 * (name == "JPEG 0/1")
    assert np.mean(labels(tmp_path) != expected) <= tolerance
    assert ber(cli, tmp_path, *folders[:2]) <= 100 * tolerance
    output = cli("check-data", *folders, "--sheet", tmp_path / "sheet.jpg")
    assert "(0.0% to 100.0%)" in output and output.count("is shadow") == 1


@settings(max_examples=150)
@given(st.sampled_from([name for name in ENCODINGS if name != "JPEG 0/1"]), st.integers(0, 9999), st.integers(1, 4))
def test_any_encoding_of_a_random_set_reads_back_or_is_refused(name, seed, count):
    random = np.random.default_rng(seed)
    cells = [random.random((6, 8)) < random.choice([0, 0.05, 0.3, 0.7, 1]) for _ in range(count)]
    truths = [np.roll(x.repeat(8, 0).repeat(8, 1), random.integers(8), (0, 1)) for x in cells]
    # A set that never shows one of its two classes can't tell a void from a shadow, or black paint from black.
    if name.startswith(("void", "black in")) and not any(0 < truth[~VOID].mean() < 1 for truth in truths):
        truths.append(TRUTHS[0])
    with tempfile.TemporaryDirectory() as folder:
        write_set(Path(folder), [ENCODINGS[name]] * 5, truths)
        try:
            read = labels(folder)
        except UserError as error:
            assert "--shadow-value" in str(error) and len(np.unique(truths)) == 1
        else:
            assert np.array_equal(read, np.where(VOID & name.startswith("void"), 255, truths))


@pytest.mark.parametrize(
    ("encodings", "named", "flags", "shadow_in"),
    [
        ([paint(0, 1), paint(0, 255)], "0, 1, 255", ["1", "255"], [0, 1]),
        ([paint(0, 1), paint(0, 2)], "0, 1, 2", ["2"], [1]),
        ([paint(0, 128), paint(0, 255)], "0, 128, 255", ["128"], [0]),
        ([paint((0, 0, 0), (255, 0, 0)), paint((0, 0, 0), (0, 255, 0))], "0,255,0", ["255,0,0"], [0]),
        ([palette([0, 0, 0, 128, 0, 0, 0, 128, 0], shadow=n) for n in (1, 2)], "0,128,0", ["2"], [1]),
        ([paint((0, 0, 0, 0), (*colour, 255)) for colour in ((255, 0, 0), (0, 0, 255))], "0,0,255", ["255,0,0"], [0]),
        ([paint((255, 255, 255), (255, 0, 0))] * 2, "two colours", ["255,0,0"], [0, 1]),
        ([paint(0, 255, ".tif", nodata=255)] * 2, "nodata", ["255"], [0, 1]),
    ],
)
def test_an_ambiguous_set_is_refused_until_it_is_settled(encodings, named, flags, shadow_in, tmp_path, cli):
    folders = write_set(tmp_path, encodings)
    for command in (["check-data"], ["evaluate", tmp_path / "exact"], ["train", "--out", tmp_path / "run"]):
        assert named in (output := cli(*command, *folders, status=1)) and "--shadow-value" in output
    with pytest.raises(UserError, match=named):
        labels(tmp_path)
    expected = [TRUTHS[index] & (index in shadow_in) for index in range(2)]
    assert np.array_equal(labels(tmp_path, shadow_value=flags), expected)
    assert (ber(cli, tmp_path, *(f"--shadow-value={value}" for value in flags)) == 0) == (len(shadow_in) == 2)
    assert "No mask holds" in cli("check-data", *folders, "--shadow-value", 77, status=1) or named == "nodata"


def test_a_transparent_margin_is_not_a_shape(tmp_path):
    write_set(tmp_path, [paint((0, 0, 0, 255), (255, 255, 255, 255), void=0)] * 4)
    assert np.array_equal(labels(tmp_path), np.array(TRUTHS) & ~VOID)


def test_black_may_be_named_as_shadow_and_any_value_as_ignored(tmp_path, cli):
    write_set(tmp_path, [paint(255, 0, void=128)] * 4)
    assert np.array_equal(labels(tmp_path, shadow_value=0, ignore_value=128), np.where(VOID, 255, TRUTHS))
    assert ber(cli, tmp_path, "--shadow-value=0", "--ignore-value=128") == 0


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_photographs_are_not_masks(mode, tmp_path, cli):
    photographs = [lambda stem, _, rgb=rgb: Image.fromarray(rgb).convert(mode).save(f"{stem}.png") for rgb, _ in SCENES]
    folders = write_set(tmp_path, photographs)
    for command in (["check-data"], ["evaluate", tmp_path / "exact"]):
        assert "look like photographs" in cli(*command, *folders, status=1)


def test_ignored_pixels_count_in_neither_scorer(trained, checkpoint, data, tmp_path, cli):
    shutil.copytree(data / "shadows/val/images", tmp_path / "val/images")
    for file in (data / "shadows/val/masks").iterdir():
        write_image(tmp_path / "val/masks" / file.name, np.where(VOID, 255, tiny.pixels(file) // 255).astype(np.uint8))
    config = tiny.for_testing(trained, checkpoint, tmp_path / "run")
    config.test_dataloader.dataset.data_root, config.test_evaluator.output_dir = (
        str(tmp_path),
        str(tmp_path / "val/exact"),
    )
    scored = tiny.RUNNERS.build(config).test()["BER"]
    for file in (tmp_path / "val/exact").glob("*.png"):
        write_image(file, (tiny.pixels(file) > 0) ^ VOID)
    assert ber(cli, tmp_path / "val") == scored < 15


def test_a_foreign_data_set_reads_a_folder_as_a_set(tmp_path):
    write_set(tmp_path, [paint(1, 2)] * 4)
    sample = Compose(LOAD)({"img_path": tmp_path / "images/2.png", "seg_map_path": tmp_path / "masks/2.png"})
    assert not sample["gt_seg_map"].any()


def test_a_set_is_opened_again_only_when_it_has_changed(tmp_path, monkeypatch):
    write_set(tmp_path, [paint(0, 1)] * 4)
    config = {"type": "ShadowDataset", "data_root": str(tmp_path), "images": "images", "masks": "masks"}
    DATASETS.build(config)
    with monkeypatch.context() as patch:
        patch.delattr(Image, "open")
        assert len(DATASETS.build(config)) == 4
    paint(0, 2)(tmp_path / "masks/1", TRUTHS[1])
    with pytest.raises(UserError, match="0, 1, 2"):
        DATASETS.build(config)


def test_a_predictions_scale_is_its_folders(tmp_path, cli):
    write_set(tmp_path, [paint(0, 255)] * 4)
    for index, truth in enumerate(TRUTHS):  # the empty one is nearly black, and would be nearly white in 8 bits
        paint(200, 60_000, dtype=np.uint16)(tmp_path / f"exact/{index}", truth)
    assert ber(cli, tmp_path) == 0
