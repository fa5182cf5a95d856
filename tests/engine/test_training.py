import errno
import json
import sys
from pathlib import Path

import pytest
import tiny
import torch
from mmengine.hooks import Hook
from mmengine.visualization import Visualizer
from mmseg.registry import RUNNERS

from mmseg_svl import UserError
from mmseg_svl.cli import launch
from mmseg_svl.datasets.transforms import LoadPhoto
from mmseg_svl.imaging.images import write_image


class Recorder(Hook):
    def __init__(self):
        self.steps = []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.rate = runner.optim_wrapper.get_lr()["lr"][0]

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.steps.append(([x.name for x in data_batch["data_samples"]], self.rate, float(outputs["decode.lambda"])))


def record(config):
    runner, recorder = RUNNERS.build(config), Recorder()
    runner.register_hook(recorder)
    runner.train()
    return recorder.steps


@pytest.fixture
def config(weights, tmp_path):
    small = tiny.config("svl_sbu.py", weights, tmp_path, steps=6)
    small.default_hooks.checkpoint.interval = 4
    small.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
    return small


def test_resuming_starts_at_once_with_the_same_batches_rate_and_lambda(config, tmp_path, monkeypatch):
    whole, loads, load = record(config), [], LoadPhoto.transform
    monkeypatch.setattr(LoadPhoto, "transform", lambda self, results: loads.append(1) or load(self, results))
    config.update(resume=True, load_from=str(tmp_path / "iter_4.pth"))
    assert record(config) == whole[4:] and len(loads) == 2 * 4
    assert whole[4][1:] == pytest.approx((5e-3 * (1 - 4 / 5) ** 0.9, 1 - 4 / 6))


def test_a_full_disk_keeps_the_earlier_checkpoint(config, tmp_path, monkeypatch):
    config.default_hooks.checkpoint.max_keep_ckpts = 1
    runner = RUNNERS.build(config)
    save = runner.save_checkpoint

    def save_once(folder, name, *args, **kwargs):
        if runner.iter < 4:
            return save(folder, name, *args, **kwargs)
        Path(folder, name).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(runner, "save_checkpoint", save_once)
    with pytest.raises(OSError, match="No space"):
        runner.train()
    assert [file.name for file in tmp_path.glob("*.pth")] == ["iter_4.pth"]
    assert torch.load((tmp_path / "last_checkpoint").read_text(), weights_only=False)["meta"]["iter"] == 4


def test_a_missing_checkpoint_and_a_diverged_run_are_errors(config):
    with pytest.raises(UserError, match="absent.pth"):
        RUNNERS.build(tiny.Config(config.to_dict() | {"load_from": "absent.pth"})).test()
    config.optim_wrapper.optimizer.lr = 1e30
    with pytest.raises(UserError, match="not finite"):
        tiny.train(config)


def test_it_learns_and_keeps_the_best_checkpoint(trained):
    assert tiny.results(trained.work_dir)["ber"] < 15
    assert len(list(Path(trained.work_dir).glob("best_BER_*.pth"))) == 1


@pytest.mark.parametrize(("name", "panels"), [("svl_sbu.py", 5), ("dark_region_sbu.py", 5)])
def test_ber_and_pictures_reach_tensorboard(name, panels, weights, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    config = tiny.config(name, weights, tmp_path)
    config.visualizer.update(name=name, vis_backends=[{"type": "LocalVisBackend"}, {"type": "TensorboardVisBackend"}])
    tiny.train(config)
    Visualizer.get_instance(name).close()
    (folder,) = tmp_path.glob("*/vis_data")
    tags = events.EventAccumulator(str(folder)).Reload().Tags()
    assert "BER" in tags["scalars"] and len(tags["images"]) == 4
    assert tiny.pixels(next(folder.glob("vis_image/*.png"))).shape[1] == 256 * panels
    assert json.loads((folder.parent / "results.json").read_text())[0]["protocol"] == "default"
    assert not list(tmp_path.glob("best_*"))


def test_resume_starts_a_fine_tuning_config_and_then_goes_on(trained, checkpoint, tmp_path, monkeypatch):
    config = tiny.Config(trained.cfg.to_dict() | {"load_from": str(checkpoint), "work_dir": str(tmp_path)})
    for steps, resumed in ((2, False), (3, True)):
        config.train_cfg.max_iters, config.experiment_name = steps, f"fine_tuning_{steps}"
        monkeypatch.setattr(sys, "argv", ["train.py", str(tiny.saved(config, tmp_path / "config.py")), "--resume"])
        launch.train()
        assert ("resumed epoch: 0, iter: 2" in max(tmp_path.glob("*/*.log")).read_text()) == resumed
        assert (tmp_path / f"iter_{steps}.pth").exists() and tiny.results(tmp_path)["ber"] < 25


def test_resuming_in_another_folder_deletes_nothing_in_the_first(weights, tmp_path):
    tiny.train(tiny.config("svl_detail_open.py", weights, tmp_path / "first", steps=1))
    before = sorted((tmp_path / "first").glob("*.pth"))
    config = tiny.config("svl_detail_open.py", weights, tmp_path / "second", steps=25)
    config.update(resume=True, load_from=str(tmp_path / "first/iter_1.pth"), param_scheduler=None)
    tiny.train(config)
    assert list((tmp_path / "second").glob("best_*")) and sorted((tmp_path / "first").glob("*.pth")) == before


def test_our_configs_run_on_mmsegs_own_data_set_and_packing(weights, data, tmp_path):
    for file in (data / "shadows/val/masks").iterdir():
        write_image(tmp_path / "labels" / file.name, tiny.pixels(file) // 255)
    folders = {"img_path": str(data / "shadows/val/images"), "seg_map_path": str(tmp_path / "labels")}
    config = tiny.config("svl_detail_open.py", weights, tmp_path)
    for loader in (config.train_dataloader, config.val_dataloader):
        middle = loader.dataset.pipeline[2:-1]
        pipeline = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations"}, *middle, {"type": "PackSegInputs"}]
        loader.dataset = {"type": "BaseSegDataset", "data_prefix": folders, "img_suffix": ".png", "pipeline": pipeline}
    tiny.train(config)
    assert tiny.results(tmp_path)["images"] == 7
