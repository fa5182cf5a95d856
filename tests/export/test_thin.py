"""A graph without its frozen backbone, and the light install that runs it."""

import shutil
import sys
from importlib.metadata import packages_distributions

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.export.checkpoint import write_model
from mmseg_svl.export.description import spec_of
from mmseg_svl.export.int8 import LevelledLinear
from mmseg_svl.export.job import export_model
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.store.thin import cached_matrices

ABSENT = ("torch", "mmseg", "mmengine", "transformers", "timm", "onnx", "scipy", "matplotlib", "jinja2")
LIGHT = f"""
import sys

class Absent:
    def find_spec(name, *_):
        if name in {ABSENT}:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent)
from mmseg_svl.cli.main import main
sys.exit(main())
"""


@pytest.fixture(scope="module")
def thin(weights, data, tmp_path_factory):
    """Its adapters change its masks, and it averages two views."""
    folder = tmp_path_factory.mktemp("thin")
    config = tiny.config("svl_detail_open.py", weights, folder, steps=60)
    config.model.backbone.update(out_indices=[0, 0, 1, 1], lora_rank=2)
    config.model.test_cfg.update(scales=[1, 0.75])
    write_model(folder / "torch", spec_of(config), tiny.train(config).model, "card")
    export_model(folder / "torch", folder / "thin", thin=True, samples=data / "shadows/val/images")
    return folder / "thin"


def test_the_matrices_are_left_out_and_come_back_with_their_adapters(thin, weights, photo):
    matrices, graph = cached_matrices(ModelFolder(thin)), (thin / "model.thin.onnx").read_bytes()
    assert len(matrices) == 2 * 6 and not any(matrix.tobytes() in graph for matrix in matrices.values())
    tuned = FrozenViT(str(weights / "dinov3"), [1], lora_rank=2)
    learned = {key.removeprefix("backbone."): x for key, x in load_file(thin / "model.safetensors").items()}
    tuned.load_state_dict(learned, strict=False)
    tuned.settle()
    scales = load_file(thin / "model.thin.safetensors")
    merged = [layer.weight.T for layer in tuned.vit.modules() if isinstance(layer, torch.nn.Linear)]
    for name, matrix in matrices.items():
        steps = (x * scales[f"{name}.rows"][:, None] / scales[f"{name}.columns"] for x in merged)
        assert min(np.abs(x.numpy() - matrix).max() for x in steps) <= 0.501
    exact = ShadowDetector.load(thin.with_name("torch"))(photo).mask
    assert 0.05 < exact.mean() < 0.95 and np.mean(ShadowDetector.load(thin)(photo).mask == exact) > 0.98


def test_a_cache_that_is_cut_short_or_unwritable_only_costs_time(thin, weights, photo, tmp_path, monkeypatch):
    expected = ShadowDetector.load(thin)(photo).levels
    monkeypatch.setenv("MMSEG_SVL_CACHE", str(tmp_path / "cache"))
    backbone = weights / "dinov3"
    ShadowDetector.load(thin, backbone=backbone)
    (file,) = (tmp_path / "cache/matrices").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    for cache in (tmp_path / "cache", photo):
        monkeypatch.setenv("MMSEG_SVL_CACHE", str(cache))
        assert np.array_equal(ShadowDetector.load(thin, backbone=backbone)(photo).levels, expected)


def test_other_weights_are_refused_even_once_it_is_cached(thin, weights, tmp_path):
    backbone = shutil.copytree(weights / "dinov3", tmp_path / "backbone")
    ShadowDetector.load(thin, backbone=backbone)
    file = backbone / "model.safetensors"
    save_file({key: 2 * x for key, x in load_file(file).items()}, file)
    causes = {backbone: "another backbone", weights / "bert": "format", tmp_path / "absent": "Check the name"}
    for other, message in causes.items():
        with pytest.raises(UserError, match=message):
            ShadowDetector.load(thin, backbone=other)


def test_the_light_install_predicts_and_says_what_needs_the_full_one(thin, photo, tmp_path):
    command = [sys.executable, "-c", LIGHT, "predict", photo, "--out", tmp_path, "--crf", "--save", "mask,overlay"]
    assert "1 predicted" in tiny.run(*command, "--model", thin)
    refusal = tiny.finish(tiny.start(*command, "--model", thin.with_name("torch")), succeeds=False)
    assert refusal.startswith("error: This needs torch, and so the full install")


def test_the_light_install_is_the_full_one_without_the_frameworks():
    light, full = ((tiny.ROOT / f"requirements/{x}.txt").read_text().splitlines()[1:] for x in ("predict", "runtime"))
    assert set(light) - set(full) == {"opencv-python-headless"}  # mmcv brings its own
    assert not {name.lower() for module in ABSENT for name in packages_distributions()[module]} & set(light)


def test_a_large_matrix_that_two_views_share_stays_one_that_the_quantiser_takes():
    layer = LevelledLinear(torch.nn.Linear(768, 768), torch.ones(768))
    program = torch.onnx.export(torch.nn.Sequential(layer, layer).eval(), (torch.ones(2, 768),), verbose=False)
    assert "Transpose" not in {node.op_type for node in program.model.graph}
