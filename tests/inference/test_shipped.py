"""The two shipped models, which need their backbone from the Hub."""

import json
import sys

import numpy as np
import pytest
import tiny
from mmengine.config import Config
from PIL import Image, ImageDraw, ImageOps

from mmseg_svl import ShadowDetector
from mmseg_svl.export.description import spec_of
from mmseg_svl.inference.runtimes.torch_runtime import TorchRuntime
from mmseg_svl.models.building import load_segmentor
from mmseg_svl.store.card import terms_in
from mmseg_svl.store.folder import BUNDLED, SHIPPED, ModelFolder
from mmseg_svl.utils.configs import config_folder

COFFEE = BUNDLED.parent / "samples/coffee.jpg"


@pytest.fixture(scope="module", params=SHIPPED)
def detector(request, real_hub):
    return ShadowDetector.load(request.param)


@pytest.mark.parametrize("name", SHIPPED)
def test_each_is_small_has_terms_and_is_what_the_recipe_makes(name):
    made, shipped = spec_of(Config.fromfile(config_folder() / "shipped/cleaned.py")), ModelFolder.open(name)
    assert json.loads(made.to_json())["model"] == json.loads(shipped.spec().to_json())["model"]
    assert sum(file.stat().st_size for file in shipped.path.iterdir()) < 12e6
    assert "research only" in terms_in(shipped.card())


def test_it_finds_the_shadow_of_a_saucer(detector):
    mask = detector(COFFEE).mask
    assert mask[360:390, 130:200].mean() > 0.8 and mask[:60, 450:].mean() < 0.05


def test_it_marks_next_to_nothing_where_there_is_no_shadow(detector):
    flat = [Image.new("RGB", (320, 240), colour) for colour in ("black", "white", "gray", "navy")]
    page, objects = Image.new("RGB", (400, 500), "white"), Image.new("RGB", (320, 240), "beige")
    ImageDraw.Draw(page).text((20, 20), "The quick brown fox jumps over the lazy dog.\n" * 20, "black", font_size=18)
    ImageDraw.Draw(objects).rounded_rectangle((60, 60, 200, 180), 20, (25, 25, 30))
    results = detector([*flat, page, objects, ImageOps.expand(flat[2], 40, "black")])
    assert np.max([result.shadow_ratio for result in results]) < 0.01


def test_the_default_loads_no_framework_and_agrees_with_its_weights_in_torch(real_hub, tmp_path):
    program = "import sys; from mmseg_svl.cli.main import main; main(); assert not {'torch', 'mmseg'} & {*sys.modules}"
    tiny.run(sys.executable, "-c", program, "predict", COFFEE, "--out", tmp_path)
    exact = ShadowDetector(ModelFolder.open().spec(), TorchRuntime(load_segmentor(ModelFolder.open()), "cpu"))
    assert np.mean(exact(COFFEE).mask == (tiny.pixels(tmp_path / "coffee.png") > 0)) > 0.99
