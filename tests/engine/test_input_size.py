"""One size, in the model, for every path by which an image reaches it."""

import sys

import numpy as np
import pytest
import tiny
import torch
from mmengine.runner import Runner

import mmseg_svl
from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.cli import launch
from mmseg_svl.engine.configs import read_config, sized_loaders
from mmseg_svl.export.description import spec_of
from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.utils.configs import config_folder

MODELS = ["svl_open.py", "dark_region_open.py", "svl_detail_open.py"]


@pytest.mark.parametrize(
    ("name", "size", "shape"), [*((x, "84", (84, 84)) for x in MODELS), (MODELS[0], "48,80", (48, 80))]
)
def test_one_option_sets_every_size(name, size, shape, weights, photo, tmp_path, monkeypatch, cli):
    seen, extract = [], ShadowSegmentor.extract_feat
    monkeypatch.setattr(ShadowSegmentor, "extract_feat", lambda self, x: seen.append(x.shape[2:]) or extract(self, x))

    def shapes_in(work, *arguments):
        seen.clear()
        work(*arguments)
        return set(seen)

    def tool(main, *arguments):
        options = ["--cfg-options", f"model.data_preprocessor.input_size={size}"]
        monkeypatch.setattr(sys, "argv", ["tool", str(file), *arguments, *options])
        main()

    file, checkpoint = tiny.saved(tiny.config(name, weights, tmp_path), tmp_path / "x.py"), str(tmp_path / "iter_2.pth")
    assert shapes_in(tool, launch.train) == shapes_in(tool, launch.test, checkpoint, "--tta") == {shape}
    cli("export", checkpoint, "--out", tmp_path / "model")
    assert shapes_in(ShadowDetector.load(tmp_path / "model"), photo) == {shape}
    stock = mmseg_svl.init_model(str(file), checkpoint, "cpu", {"model.data_preprocessor.input_size": shape})
    assert shapes_in(mmseg_svl.inference_model, stock, str(photo)) == {shape}


@pytest.mark.parametrize("name", ["svl_sbu.py", "dark_region_sbu.py", "svl_detail_sbu.py"])
def test_mmengines_own_runner_gets_the_same_batches(name, weights, tmp_path):
    def first_batch(build):
        config = tiny.config(name, weights, tmp_path)
        config.model.data_preprocessor.input_size, config.train_dataloader.batch_size = (36, 40), 8
        runner = build(config)
        batch = runner.model.data_preprocessor(next(runner.train_loop._batches()), True)
        return batch["inputs"], torch.stack([sample.gt_sem_seg.data for sample in batch["data_samples"]])

    ours, theirs = first_batch(tiny.RUNNERS.build), first_batch(Runner.from_cfg)
    assert ours[1].shape == (8, 1, 36, 40) and all(map(torch.equal, ours, theirs))


def child(tmp_path, text, base="svl_open.py"):
    (tmp_path / "child.py").write_text(f"_base_ = {str(config_folder() / base)!r}\n{text}")
    return read_config(tmp_path / "child.py")


def sizes(config):
    return [loader.dataset.pipeline[2].size for loader in sized_loaders(config).values()]


def test_a_steps_own_size_is_kept(tmp_path):
    config = child(tmp_path, "")
    config.merge_from_dict({"test_dataloader.dataset.pipeline.2.size": 392})
    assert sizes(config) == [280, 280, 392] and spec_of(config).preprocessing.size == [392, 392]
    assert sizes(read_config(tiny.ROOT / "examples/other_size.py")) == [392] * 3


EVERY_PIPELINE = """
resize = dict(_base_.resize, size=392)
pipeline = [*_base_.load, resize, _base_.pack]
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(pipeline=pipeline))
"""


@pytest.mark.parametrize(
    ("text", "base", "line"),
    [
        (EVERY_PIPELINE, "svl_open.py", "input_size=392"),
        ("resize = dict(size=392)", "svl_open.py", "input_size=392"),
        ("", "_base_/pipelines/svl_512.py", "pipelines/svl.py, and set .*input_size=512"),
        ("model = dict(data_preprocessor=dict(type='SegDataPreProcessor'))", "svl_open.py", "ShadowDataPreProcessor"),
        ("model = dict(data_preprocessor=dict(input_size=None))", "svl_open.py", "the model has none"),
        ("model = dict(data_preprocessor=dict(input_size=(1, 2, 3)))", "svl_open.py", "a height and a width"),
    ],
)
def test_a_size_that_would_be_lost_stops_with_the_line_to_change(text, base, line, tmp_path):
    with pytest.raises(UserError, match=line):
        sizes(child(tmp_path, text, base))


def test_a_model_with_no_size_never_predicts_at_the_photographs(weights, tmp_path):
    config = tiny.config("svl_detail_open.py", weights, tmp_path)
    config.model.data_preprocessor.type = "SegDataPreProcessor"
    del config.model.data_preprocessor["input_size"]
    with pytest.raises(UserError, match="the model has none"):
        mmseg_svl.inference_model(mmseg_svl.init_model(config, device="cpu"), np.zeros((9, 9, 3), np.uint8))
