import shutil
import sys
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tiny
from tiny import VERSION_1

from mmseg_svl import ShadowDetector
from mmseg_svl.export.checkpoint import write_model
from mmseg_svl.export.description import spec_of
from mmseg_svl.export.int8 import quantise_convolutions
from mmseg_svl.inference.runtimes.onnx_runtime import OnnxRuntime


@pytest.mark.parametrize("name", ["svl_open.py", "dark_region_open.py", "svl_detail_open.py"])
def test_onnx_runs_any_batch_without_torch(name, weights, photo, tmp_path, cli):
    config = tiny.config(name, weights, tmp_path)
    if "out_indices" in config.model.backbone:
        config.model.backbone.out_indices = [index // 6 for index in config.model.backbone.out_indices]
    write_model(tmp_path / "model", spec_of(config), tiny.train(config).model, "card")
    assert "within" in cli("export", tmp_path / "model", "--out", tmp_path / "onnx", "--onnx")
    session = onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx")
    images = np.random.default_rng(0).integers(256, size=(3, tiny.SIZE, tiny.SIZE, 3), dtype=np.uint8)
    for together, alone in zip(session.run(None, {"image": images}), session.run(None, {"image": images[2:]})):
        assert len(together) == 3 and np.allclose(together[2:], alone, atol=1e-4)
    if "dark" in name:
        quantise_convolutions(int8 := shutil.copy(tmp_path / "onnx/model.onnx", tmp_path), images)
        assert Path(int8).stat().st_size < 0.35 * (tmp_path / "onnx/model.onnx").stat().st_size
        exact, rounded = (OnnxRuntime(x)(images)["probability"] for x in (tmp_path / "onnx/model.onnx", int8))
        assert 0 < np.median(np.abs(exact - rounded)) < 0.01
    example = (tiny.ROOT / "examples/onnx_predict.py").read_text() + "assert 'torch' not in sys.modules"
    example = example.replace("BICUBIC", "BILINEAR") if "dark" in name else example
    tiny.run(sys.executable, "-c", example, tmp_path / "onnx/model.onnx", photo, tmp_path / "mask.png")
    assert (
        np.mean((tiny.pixels(tmp_path / "mask.png") > 0) == ShadowDetector.load(tmp_path / "model")(photo).mask) > 0.99
    )


def test_int8_is_used_without_torch_and_each_check_can_refuse(photo, tmp_path, cli, monkeypatch):
    export = ["export", VERSION_1 / "model", "--backbone", VERSION_1 / "backbone", "--int8", "--samples", photo.parent]
    cli(*export, "--out", tmp_path / "int8")
    exact = ShadowDetector.load(VERSION_1 / "model", backbone=VERSION_1 / "backbone")
    (tmp_path / "int8/model.safetensors").write_bytes(b"")  # int8 doesn't read it
    assert np.mean(ShadowDetector.load(tmp_path / "int8")(photo).mask == exact(photo).mask) > 0.98
    program = "import sys; from mmseg_svl.cli.main import main; main(); assert not {'torch', 'mmseg'} & {*sys.modules}"
    command = ["predict", photo, "--model", tmp_path / "int8", "--crf", "--out", tmp_path / "masks"]
    assert "1 predicted" in tiny.run(sys.executable, "-c", program, *command)

    run = OnnxRuntime.__call__
    for good_runs, message in ((7, "under 99%"), (0, "disagrees with torch")):  # a run for each photograph
        factors = chain([1] * good_runs, repeat(0))
        monkeypatch.setattr(
            OnnxRuntime, "__call__", lambda *a, f=factors: {"probability": run(*a)["probability"] * next(f)}
        )
        assert message in cli(*export, "--out", tmp_path / "refused", status=1)
        assert not (tmp_path / "refused").exists()
