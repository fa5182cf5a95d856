"""The command lines of `tools/train.py` and `tools/test.py`: mmseg's flags, on `ShadowRunner`."""

import argparse
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch.distributed as dist
from mmengine.config import Config, DictAction
from mmseg.registry import RUNNERS

from mmseg_svl.cli import keep_freed_memory
from mmseg_svl.engine.configs import read_config
from mmseg_svl.engine.precision import use_mixed_precision
from mmseg_svl.engine.runner import LATEST
from mmseg_svl.utils.errors import UserError, explain


def _parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("config", help="a config file")
    parser.add_argument("--work-dir", help="where logs and checkpoints go (default: work_dirs/CONFIG)")
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="override the config")
    parser.add_argument(
        "--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none", help="what started the processes"
    )
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help="the launcher sets it")
    return parser


def _run(arguments: argparse.Namespace, adjust: Callable[[Config], None], job: str) -> None:
    os.environ.setdefault("LOCAL_RANK", str(arguments.local_rank))
    try:
        config = read_config(arguments.config, arguments.cfg_options)
        config.launcher = arguments.launcher
        config.work_dir = arguments.work_dir or config.get("work_dir") or f"work_dirs/{Path(arguments.config).stem}"
        config.setdefault("runner_type", "ShadowRunner")
        adjust(config)
        getattr(RUNNERS.build(config), job)()
    except UserError as error:
        sys.exit(f"error: {explain(error)}")
    if dist.is_initialized():
        # A gloo thread that is still alive when the interpreter ends can abort the process.
        gc.collect()
        dist.barrier()
        dist.destroy_process_group()


def train_parser() -> argparse.ArgumentParser:
    parser = _parser("Train a model.")
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint in the work folder")
    parser.add_argument("--amp", action="store_true", help="use mixed precision")
    return parser


def train() -> None:
    arguments = train_parser().parse_args()
    keep_freed_memory()

    def adjust(config: Config) -> None:
        if arguments.resume:
            # A config's own load_from is where fine-tuning starts. mmengine would resume from it.
            config.resume = True if "load_from" in (arguments.cfg_options or {}) else LATEST
        if arguments.amp:
            use_mixed_precision(config)

    _run(arguments, adjust, "train")


def test_parser() -> argparse.ArgumentParser:
    parser = _parser("Test a checkpoint, or predict an unlabelled folder with it.")
    parser.add_argument("checkpoint", help="a Runner checkpoint that you trust")
    parser.add_argument("--out", help="write the masks here")
    parser.add_argument("--overwrite", action="store_true", help="there, also replace what can't be made again")
    parser.add_argument("--show", action="store_true", help="show a picture of each prediction")
    parser.add_argument("--show-dir", help="write those pictures under this folder")
    parser.add_argument("--wait-time", type=float, default=2, help="seconds to show each picture for")
    parser.add_argument("--tta", action="store_true", help="average over the image and its mirror image")
    return parser


def test() -> None:
    arguments = test_parser().parse_args()

    def adjust(config: Config) -> None:
        config.load_from, config.resume = arguments.checkpoint, False
        if arguments.show or arguments.show_dir:
            config.default_hooks.visualization.update(draw=True, show=arguments.show, wait_time=arguments.wait_time)
        if arguments.show_dir:
            config.visualizer.save_dir = arguments.show_dir
        if arguments.tta:
            for dataset in config.test_dataloader.dataset.get("datasets", [config.test_dataloader.dataset]):
                dataset.pipeline = config.tta_pipeline
            config.model = {**config.tta_model, "module": config.model}
        if arguments.out:
            given = config.test_evaluator
            metrics = given if isinstance(given, list | tuple) else given.get("metrics", [given])
            metric = next((metric for metric in metrics if metric.type == "BERMetric"), metrics[0])
            metric.update(output_dir=arguments.out, keep_results=True)
            if metric.type == "BERMetric":
                metric.update(
                    overwrite=arguments.overwrite, folder_per_dataset="datasets" in config.test_dataloader.dataset
                )

    _run(arguments, adjust, "test")
