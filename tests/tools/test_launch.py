"""The real command lines, in several processes."""

import os
import signal
import sys
import time
from pathlib import Path

import mmseg
import numpy as np
import psutil
import pytest
import tiny
import torch

STOCK = Path(mmseg.__file__).parent / ".mim/tools"


def test_the_papers_config_trains_resumes_and_tests_in_4_processes(weights, tmp_path):
    config = tiny.config("svl_sbu.py", weights, tmp_path / "run", steps=3)
    config.default_hooks.checkpoint.interval, config.train_dataloader.batch_size = 2, 16
    file = tiny.saved(config, tmp_path / "config.py")
    output = tiny.run("tools/dist_train.sh", file, 4)
    assert "4 on each of 4" in output and "Iter(val)" in output
    (tmp_path / "run/iter_3.pth").rename(tmp_path / "whole.pth")
    (tmp_path / "run/last_checkpoint").write_text(str(tmp_path / "run/iter_2.pth"))
    assert "resumed epoch: 0, iter: 2" in tiny.run("tools/dist_train.sh", file, 4, "--resume")
    ends = (torch.load(tmp_path / name, weights_only=False)["state_dict"] for name in ("whole.pth", "run/iter_3.pth"))
    torch.testing.assert_close(*ends, rtol=0, atol=0)

    # Seven images: neither 3 nor 4 divides them.
    test = [file, tmp_path / "run/iter_3.pth"]
    tiny.run("tools/dist_test.sh", *test, 3, "--work-dir", tmp_path / "three", "--show-dir", tmp_path / "shown")
    tiny.run(sys.executable, STOCK / "test.py", *test, "--work-dir", tmp_path / "one", CUDA_VISIBLE_DEVICES="")
    assert tiny.results(tmp_path / "three") == tiny.results(tmp_path / "one") == tiny.results(tmp_path / "run")
    assert tiny.results(tmp_path / "one")["images"] == len(list((tmp_path / "shown").rglob("*.png"))) == 7


def test_mmsegs_own_train_script_with_data_loader_workers(weights, tmp_path):
    config = tiny.config("svl_sbu.py", weights, tmp_path)
    config.train_dataloader.num_workers = config.val_dataloader.num_workers = 1
    assert "Iter(val)" in tiny.run(sys.executable, STOCK / "train.py", tiny.saved(config, tmp_path / "config.py"))


def test_an_unlabelled_folder_in_two_processes_with_tta(trained, checkpoint, data, tmp_path):
    file = tiny.saved(trained.cfg, tmp_path / "config.py")
    options = ["--work-dir", tmp_path, "--cfg-options", "test_dataloader.dataset.masks=None"]
    tiny.run("tools/dist_test.sh", file, checkpoint, 2, "--tta", "--out", tmp_path / "out", *options)
    masks = sorted((data / "shadows/val/masks").iterdir())
    assert np.mean([tiny.pixels(tmp_path / "out" / mask.name) == tiny.pixels(mask) for mask in masks]) > 0.85


def test_two_nodes_end_when_a_rank_is_killed_and_then_resume(weights, tmp_path):
    config = tiny.config("svl_detail_open.py", weights, tmp_path, steps=40)
    config.default_hooks.checkpoint.interval = 2
    file = tiny.saved(config, tmp_path / "config.py")

    def launch(*flags):
        shared = {"NNODES": "2", "PORT": tiny.free_port(), "MASTER_ADDR": "127.0.0.1"}
        return [
            tiny.start("tools/dist_train.sh", file, 1, "--work-dir", tmp_path / node, *flags, NODE_RANK=node, **shared)
            for node in "01"
        ]

    nodes = launch()
    while not (tmp_path / "0/last_checkpoint").exists() and nodes[0].poll() is None:
        time.sleep(0.01)
    os.kill(psutil.Process(nodes[1].pid).children()[0].pid, signal.SIGKILL)
    for node in nodes:
        tiny.finish(node, succeeds=False)
    assert not (tmp_path / "0/iter_40.pth").exists()
    assert "resumed epoch" in list(map(tiny.finish, launch("--resume")))[0]
    assert tiny.results(tmp_path / "0")["images"] == 7 and not list((tmp_path / "1").glob("*.pth"))


@pytest.mark.parametrize(
    ("launcher", "variables"),
    [
        ("slurm", ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID")),
        ("mpi", ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK")),
    ],
)
def test_other_launchers_with_synchronised_batch_norm(launcher, variables, weights, tmp_path):
    config = tiny.config("svl_detail_open.py", weights, tmp_path)
    head = {"in_channels": tiny.WIDTH, "channels": 8, "num_classes": 2, "norm_cfg": {"type": "SyncBN"}}
    config.model.auxiliary_head = {"type": "FCNHead"} | head
    command = [sys.executable, "tools/train.py", tiny.saved(config, tmp_path / "config.py"), "--launcher", launcher]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": tiny.free_port()}
    ranks = [tiny.start(*command, **shared, **dict(zip(variables, (rank, "2", rank)))) for rank in "01"]
    assert "2 on each of 2" in list(map(tiny.finish, ranks))[0] and tiny.results(tmp_path)["images"] == 7


def test_the_machine_check_passes():
    flags = [] if torch.cuda.is_available() else ["--device", "cpu"]
    visible = {"CUDA_VISIBLE_DEVICES": "0"} if torch.cuda.is_available() else {}
    assert (
        tiny.run(sys.executable, "tools/check_machine.py", *flags, "--small", "--models", "svl", **visible).count(
            "| ok |"
        )
        == 8
    )
