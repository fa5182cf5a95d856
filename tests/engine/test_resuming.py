"""A run can be stopped, moved and resumed, and is never mixed with another."""

import os
import shutil
import signal
import time
import uuid
from pathlib import Path

import psutil
import pytest
import tiny
import torch
from mmengine.hooks import Hook
from mmseg.registry import RUNNERS

from mmseg_svl import UserError


class Stopped(Exception):
    pass


class At(Hook):
    """Calls a function with the runner, at one stage of one step."""

    def __init__(self, stage, step, function):
        setattr(self, stage, lambda runner, **_: function(runner) if runner.iter == step else None)


def stop(runner):
    raise Stopped


def run(config, *hooks, **changes):
    runner = RUNNERS.build(tiny.Config(config.to_dict() | {"experiment_name": uuid.uuid4().hex} | changes))
    for hook in hooks:
        runner.register_hook(hook)
    runner.train()
    return runner


def stored(file):
    return torch.load(file, weights_only=False)["state_dict"]


def assert_same_weights(*files):
    torch.testing.assert_close(*map(stored, files), rtol=0, atol=0)


@pytest.fixture
def config(weights, tmp_path, on_cpu):
    """With dropout, random views and the feature cache."""
    small = tiny.config("svl_detail_open.py", weights, tmp_path / "run", steps=7)
    small.default_hooks.checkpoint.update(interval=1, max_keep_ckpts=-1)
    small.default_hooks.feature_cache.folder, small.train_cfg.val_interval = str(tmp_path / "cache"), 3
    return small


@pytest.mark.parametrize(("step", "workers", "seed"), [(1, 0, 0), (3, 0, 0), (5, 2, 0), (2, 0, None)])
def test_a_resumed_run_ends_with_the_weights_of_a_whole_one(step, workers, seed, config, tmp_path):
    config.randomness.seed = seed
    whole = run(config, work_dir=str(tmp_path / "whole"))
    shutil.rmtree(tmp_path / "cache")
    config.train_dataloader.num_workers = workers
    with pytest.raises(Stopped):
        run(config, At("before_train_iter", step, stop), randomness={"seed": whole.seed})
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    run(config, work_dir=str(moved), resume=True)
    assert_same_weights(tmp_path / "whole/iter_7.pth", moved / "iter_7.pth")
    assert [x.name for x in moved.glob("best_*")] == [x.name for x in (tmp_path / "whole").glob("best_*")]


@pytest.mark.parametrize("step", [4, 6])
def test_so_does_one_by_epochs(step, config, tmp_path):
    config.train_cfg = {"by_epoch": True, "max_epochs": 2}
    run(config, work_dir=str(tmp_path / "whole"))
    with pytest.raises(Stopped):
        run(config, At("before_train_iter", step, stop))
    assert run(config, resume=True).iter == 8
    assert_same_weights(tmp_path / "whole/iter_8.pth", tmp_path / "run/iter_8.pth")


def test_so_does_one_on_two_processes(config, tmp_path):
    config.train_dataloader.batch_size = 8
    file = tiny.saved(config, tmp_path / "config.py")
    tiny.run("tools/dist_train.sh", file, 2)
    (tmp_path / "stopped").mkdir()
    shutil.copy(tmp_path / "run/iter_2.pth", tmp_path / "stopped")
    assert "iter: 2" in tiny.run("tools/dist_train.sh", file, 2, "--resume", "--work-dir", tmp_path / "stopped")
    assert_same_weights(tmp_path / "run/iter_7.pth", tmp_path / "stopped/iter_7.pth")


def test_an_interrupted_validation_is_run_again(config, tmp_path):
    config.train_cfg.max_iters = 3
    with pytest.raises(Stopped):
        run(config, At("after_val_iter", 3, stop))
    run(config, resume=True)
    assert (tmp_path / "run/best_BER_iter_3.pth").exists()


def test_the_rate_and_lambda_follow_a_longer_run(weights, tmp_path):
    def note(runner):
        seen.append((runner.optim_wrapper.get_lr()["lr"][0], runner.model.decode_head.auxiliary_weight()))

    config, seen = tiny.config("svl_sbu.py", weights, tmp_path / "run", steps=2), []
    run(config)
    config.train_cfg.max_iters = 5
    run(config, At("before_train_iter", 2, note), resume=True)
    run(config, At("before_train_iter", 2, note), work_dir=str(tmp_path / "whole"))
    assert seen[0] == seen[1] == pytest.approx((5e-3 * 0.5**0.9, 0.6))
    config.train_cfg.max_iters, config.param_scheduler[0].end = 9, 5
    with pytest.raises(UserError, match="rate is 0"):
        run(config, resume=True)


def test_a_second_run_in_the_folder_is_refused(config, tmp_path):
    def start_another(runner):
        with pytest.raises(UserError, match="Another run"):
            run(config, resume=True)
        raise Stopped

    with pytest.raises(Stopped):
        run(config, At("before_train_iter", 2, start_another))
    before = {file: file.read_bytes() for file in (tmp_path / "run").glob("*.p*")}
    elsewhere = shutil.copy(tmp_path / "run/iter_1.pth", tmp_path)
    for changes in ({}, {"resume": True, "load_from": elsewhere}):
        with pytest.raises(UserError, match="earlier run"):
            run(config, **changes)
    assert before == {file: file.read_bytes() for file in (tmp_path / "run").glob("*.p*")}


@pytest.mark.parametrize("part", ["loss", "gradient"])
def test_a_nan_replaces_no_good_checkpoint(part, config, tmp_path):
    def poison(runner):
        weight = runner.model.decode_head.coarse.bias
        weight.data.fill_(torch.nan) if part == "loss" else weight.register_hook(lambda gradient: gradient * torch.nan)

    config.default_hooks.checkpoint.max_keep_ckpts = 1
    with pytest.raises(UserError, match="not finite"):
        run(config, At("before_train_iter", 1, poison))
    (kept,) = (tmp_path / "run").glob("*.pth")
    assert all(tensor.isfinite().all() for tensor in stored(kept).values())


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_checkpoint_is_named_in_one_line(damage, trained, checkpoint, tmp_path, cli):
    content = bytearray(checkpoint.read_bytes())
    tensor = max(stored(checkpoint).values(), key=torch.numel)
    content[content.index(bytes(tensor.untyped_storage().tolist()[:64]))] ^= 1
    (file := tmp_path / "iter_60.pth").write_bytes(content[:9999] if damage == "cut" else content)
    with pytest.raises(UserError, match=r"^[^\n]*iter_60.pth is damaged[^\n]*$"):
        run(trained.cfg, work_dir=str(tmp_path), resume=True, load_from=str(file))
    assert "iter_60.pth is damaged" in cli("export", file, "--out", tmp_path / "model", status=1)


def test_the_ranks_end_when_their_launcher_is_killed(config, tmp_path):
    config.train_cfg.max_iters, config.default_hooks.checkpoint.max_keep_ckpts = 10**6, 1
    launcher = tiny.start("tools/dist_train.sh", tiny.saved(config, tmp_path / "config.py"), 1)
    while not Path(config.work_dir, "last_checkpoint").exists() and launcher.poll() is None:
        time.sleep(0.05)
    (rank,) = psutil.Process(launcher.pid).children()
    os.kill(launcher.pid, signal.SIGKILL)
    try:
        tiny.finish(launcher, succeeds=False, timeout=30)  # the output ends when its last writer does
    except BaseException:
        rank.kill()
        raise
