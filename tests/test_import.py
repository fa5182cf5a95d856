"""What importing the package does, in a fresh process."""

import sys

import pytest
import tiny

PARTS = """
from mmengine.registry import TRANSFORMS
from mmseg import registry
for kind, names in {
    registry.MODELS: "SVLHead LinearScore PerLayerProjection TextReference DarkRegionHead CAN24 SVLDetailHead DINOv3 "
    "ShadowSegmentor ShadowTTAModel ShadowDataPreProcessor WeightedBCELoss",
    registry.DATASETS: "SBUDataset", registry.TRANSFORMS: "PillowResize ShadowViews", registry.METRICS: "BERMetric",
    registry.RUNNERS: "ShadowRunner", registry.HOOKS: "FeatureCacheHook", registry.LOOPS: "ShadowTrainLoop",
}.items():
    assert set(names.split()) <= set(kind.module_dict), names
assert TRANSFORMS.get("mmseg_svl.LoadImageFromFile").__name__ == "LoadPhoto"
"""


@pytest.mark.parametrize(
    "start",
    [
        "import mmseg_svl, mmseg.apis",
        "import mmseg, mmseg_svl",
        "from mmengine import Config; Config.fromfile('configs/svl_sbu.py')",
        "import mmseg_svl.models.svl.head",
    ],
)
def test_every_part_is_registered(start):
    tiny.run(sys.executable, "-c", start + PARTS)


def test_it_loads_no_framework_and_changes_no_other_librarys_settings(tmp_path):
    raster = tiny.write_raster(tmp_path / "x.tif", tiny.pixels(tiny.VERSION_1 / "photo.png"))
    program = f"""
import os, sys, warnings
import cv2, rasterio
from PIL import Image
Image.init()
settings = lambda: (dict(os.environ), Image.MAX_IMAGE_PIXELS, list(Image.OPEN), list(warnings.filters))
before = settings()
from mmseg_svl import ShadowDetector, dense_crf
from mmseg_svl.imaging.images import read_image
for file in ({str(raster)!r}, "tests/fixtures/scene.heic", "docs/example.jpg"):
    read_image(file)
assert settings() == before
assert not {{"torch", "mmseg", "mmengine", "transformers"}} & set(sys.modules)
"""
    assert tiny.run(sys.executable, "-c", program, THP_MEM_ALLOC_ENABLE=None) == ""
