"""Masks as people save them, through `evaluate` and `check-data`."""

import json

import numpy as np
import pytest
from PIL import Image, ImageFilter

from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.masks import MaskReading

TRUTH = np.zeros((48, 64), np.uint8)
TRUTH[8:32, 16:48] = 1
WHITE = Image.fromarray(TRUTH * 255)


def with_palette(classes, colours):
    image = Image.fromarray(classes)
    image.putpalette(colours)
    return image


def painted(*colour):
    return Image.fromarray(TRUTH[..., None] * np.array(colour, np.uint8))


FORMS = {
    "0_255.png": WHITE,
    "0_1.png": Image.fromarray(TRUTH),
    "one_bit.png": WHITE.convert("1"),
    "rgb.bmp": WHITE.convert("RGB"),
    "rgb_0_1.png": painted(1, 1, 1),
    "rgba.png": WHITE.convert("RGBA"),
    "grey_alpha.png": WHITE.convert("LA"),
    "black_on_nothing.png": painted(0, 0, 0, 255),
    "red.png": painted(128, 0, 0),
    "red.jpg": painted(255, 0, 0),
    "lossy.JPG": WHITE,
    "deep.png": Image.fromarray(TRUTH * np.uint16(65535)),
    "deep_0_1.png": Image.fromarray(TRUTH.astype(np.uint16)),
    "deep_0_255.tif": Image.fromarray(TRUTH * np.uint16(255)),
    "float.tif": Image.fromarray(TRUTH.astype(np.float32)),
    "anti_aliased.png": WHITE.filter(ImageFilter.BoxBlur(0.3)),
    "dark_red_palette.png": with_palette(TRUTH, [0, 0, 0, 128, 0, 0, 0, 128, 0]),
    "white_first_palette.png": with_palette(1 - TRUTH, [255, 255, 255, 0, 0, 0]),
    "half_size.png": WHITE.resize((32, 24), Image.NEAREST),
}


@pytest.fixture
def folders(tmp_path):
    (tmp_path / "masks").mkdir()
    write_image(tmp_path / "images/x.jpg", np.dstack([200 - 100 * TRUTH] * 3))
    write_image(tmp_path / "exact/x.png", TRUTH > 0)
    return ["--images", tmp_path / "images", "--masks", tmp_path / "masks"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_has_the_same_shadow_pixels(form, folders, tmp_path, cli):
    FORMS[form].save(tmp_path / "masks" / f"x.{form.split('.')[1]}")
    cli("evaluate", tmp_path / "exact", *folders, "--json", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())[0]["ber"] == 0
    output = cli("check-data", *folders, "--sheet", tmp_path / "sheet.jpg")
    assert "25.0% of an image" in output and output.count("warning") == (form == "half_size.png")


@pytest.mark.parametrize(
    ("mask", "values"),
    [
        (Image.fromarray(TRUTH + np.roll(TRUTH, 8)), "0, 1, 2"),
        (Image.fromarray(127 * (TRUTH + np.roll(TRUTH, 8))), "0, 127, 254"),
        (with_palette(TRUTH + np.roll(TRUTH, 8), [0, 0, 0, 128, 0, 0, 0, 128, 0]), "0,128,0"),
    ],
)
def test_three_classes_are_refused(mask, values, folders, tmp_path, cli):
    mask.save(tmp_path / "masks/x.png")
    for command in (["check-data"], ["evaluate", tmp_path / "exact"], ["train", "--out", tmp_path / "run"]):
        output = cli(*command, *folders, status=1)
        assert "x.png" in output and values in output


def test_another_aspect_ratio_names_both_files(folders, tmp_path, cli):
    WHITE.resize((64, 64)).save(tmp_path / "masks/x.png")
    output = cli("check-data", *folders, status=1)
    assert "x.png is 64×64" in output and "x.jpg is 64×48" in output


def test_a_mask_belongs_to_the_upright_photograph(folders, tmp_path, cli):
    exif = Image.Exif()
    exif[274] = 6
    Image.open(tmp_path / "images/x.jpg").rotate(90, expand=True).save(tmp_path / "images/x.jpg", exif=exif)
    WHITE.save(tmp_path / "masks/x.png")
    assert "warning" not in cli("check-data", *folders, "--sheet", tmp_path / "sheet.jpg")
    WHITE.rotate(90, expand=True).save(tmp_path / "masks/x.png")
    assert "only the stored pixels" in cli("check-data", *folders, status=1)


def test_check_data_names_each_suspect(folders, tmp_path, cli):
    for name, mask in {"x": TRUTH > 0, "inverted": TRUTH == 0, "empty": TRUTH > 1, "left_over": TRUTH > 0}.items():
        write_image(tmp_path / f"masks/{name}.png", mask)
    for name in ("inverted", "empty", "unlabelled"):
        Image.open(tmp_path / "images/x.jpg").save(tmp_path / f"images/{name}.png")
    lines = cli("check-data", *folders, "--sheet", tmp_path / "sheet.jpg", status=1).splitlines()
    findings = {"no mask": "unlabelled", "no image": "left_over", "Empty": "empty", "look inverted": "inverted"}
    for finding, name in (findings | {"Duplicate": "inverted"}).items():
        assert any(finding in line and f"{name}.png" in line for line in lines), finding
    assert Image.open(tmp_path / "sheet.jpg").width == 3 * 256


def test_pairs_as_people_published_them(real, model, tmp_path, cli):
    images, masks = real / "data/odd-pairs/images", real / "data/odd-pairs/masks"
    shares = [np.mean(MaskReading().read(file).levels > 127) for file in sorted(masks.iterdir())]
    assert shares == pytest.approx([0.3465, 0.5219, 0.2445, 0.3104, 0.2830, 0.1443, 0.1486], abs=5e-5)
    assert "7 usable pairs" in cli("check-data", "--images", images, "--masks", masks, "--sheet", tmp_path / "s.jpg")
    cli("predict", images, "--model", model, "--out", tmp_path / "out")
    assert "1 prediction(s) were resized" in cli("evaluate", tmp_path / "out", "--masks", masks, "--images", images)
