"""What format version 1 stored opens in every later release."""

import shutil
import sys

import numpy as np
import pytest
import tiny
import torch
from tiny import VERSION_1

from mmseg_svl import ShadowDetector
from mmseg_svl.cli import launch

# What that release scored at step 60, and at step 70, where its run ended.
STORED_BER, FINAL_BER = 10.7149, 10.2039


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Run a tool in a copy of the folder, since the config names its backbone by a relative path."""
    monkeypatch.chdir(shutil.copytree(VERSION_1, tmp_path / "copy"))

    def run(main, *arguments):
        options = ["--work-dir", "run", "--cfg-options", f"experiment_name={tmp_path.name}"]
        monkeypatch.setattr(sys, "argv", ["tool", "config.py", *arguments, *options])
        main()
        return tiny.results("run")["ber"]

    return run


def test_a_model_folder_gives_its_probabilities():
    detector = ShadowDetector.load(VERSION_1 / "model", backbone=VERSION_1 / "backbone", device="cpu")
    stored = tiny.pixels(VERSION_1 / "levels.png").astype(int)
    assert np.abs(detector(VERSION_1 / "photo.png").levels - stored).max() <= 2


def test_a_checkpoint_tests(tool):
    assert tool(launch.test, "iter_60.pth") == pytest.approx(STORED_BER, abs=0.05)


def test_a_checkpoint_resumes(tool, tmp_path):
    (tmp_path / "copy/run").mkdir()
    shutil.move("iter_60.pth", "run")
    (tmp_path / "copy/run/last_checkpoint").write_text("/another/place/run/iter_60.pth")
    assert tool(launch.train, "--resume") == pytest.approx(FINAL_BER, abs=1)
    assert "resumed epoch: 0, iter: 60" in max(tmp_path.glob("copy/run/*/*.log")).read_text()
    assert torch.load("run/iter_70.pth", weights_only=False)["optimizer"]["state"][0]["step"] == 70


def test_a_checkpoint_exports(data, tmp_path, cli):
    cli("export", VERSION_1 / "iter_60.pth", "--backbone", VERSION_1 / "backbone", "--out", tmp_path / "model")
    cli("predict", data / "shadows/val/images", "--model", tmp_path / "model", "--out", tmp_path / "out")
    assert f" {STORED_BER:.1f}" in cli("evaluate", tmp_path / "out", "--masks", data / "shadows/val/masks")
