"""The bundled model, which needs its backbone from the Hub."""

import json
from dataclasses import replace

import numpy as np
import pytest
from mmengine.config import Config
from PIL import Image, ImageDraw, ImageOps

from mmseg_svl import ShadowDetector
from mmseg_svl.export.description import spec_of
from mmseg_svl.store.folder import BUNDLED, ModelFolder
from mmseg_svl.utils.configs import config_folder


@pytest.fixture(scope="module")
def detector(real_hub):
    return ShadowDetector.load()


def test_it_is_small_and_is_what_its_config_makes():
    made, bundled = (
        spec_of(Config.fromfile(config_folder() / "svl_detail_bundled.py")),
        ModelFolder.open(),
    )
    assert json.loads(made.to_json()) == json.loads(replace(bundled.spec(), backbone=None).to_json())
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) < 5e6


def test_it_finds_the_shadow_of_a_saucer(detector):
    mask = detector(BUNDLED.parent / "samples/coffee.jpg").mask
    assert mask[360:390, 130:200].mean() > 0.8 and mask[:60, 450:].mean() < 0.05


def test_it_marks_next_to_nothing_where_there_is_no_shadow(detector):
    flat = [Image.new("RGB", (320, 240), colour) for colour in ("black", "white", "gray", "navy")]
    page, objects = Image.new("RGB", (400, 500), "white"), Image.new("RGB", (320, 240), "beige")
    ImageDraw.Draw(page).text((20, 20), "The quick brown fox jumps over the lazy dog.\n" * 20, "black", font_size=18)
    ImageDraw.Draw(objects).rounded_rectangle((60, 60, 200, 180), 20, (25, 25, 30))
    results = detector([*flat, page, objects, ImageOps.expand(flat[2], 40, "black")])
    assert np.max([result.shadow_ratio for result in results]) < 0.01
