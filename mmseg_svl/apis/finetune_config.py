"""The split, the schedule and the config of a `train` run."""

import hashlib
import sys
import zlib
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mmengine.config import Config

from mmseg_svl.apis.model_folder import ModelFolder
from mmseg_svl.engine.launch import read_config
from mmseg_svl.errors import UserError, name_some
from mmseg_svl.imaging.check_data import DataReport, check_data
from mmseg_svl.imaging.folders import Pair
from mmseg_svl.storage import config_folder

_VALIDATION_SHARE, _MAX_VALIDATION = 0.15, 500
_PASSES, _MIN_STEPS, _MAX_STEPS = 30, 100, 20_000
_VALIDATIONS = 5
_RATE_FROM_MODEL = 0.5
_RECIPES = {"SVLHead": "svl_open.py", "DarkRegionHead": "dark_region_open.py", "TwoStreamHead": "dark_region_open.py"}


@dataclass(frozen=True)
class TrainingJob:
    images: Path
    masks: Path
    out: Path
    val_images: Path | None = None
    val_masks: Path | None = None
    config: Path | None = None
    start: ModelFolder | None = None
    steps: int | None = None


class Data(NamedTuple):
    train: list[Pair]
    val: list[Pair]
    train_set: dict  # the data sets' configs
    val_set: dict


def _checked(images: Path, masks: Path) -> tuple[DataReport, dict]:
    report = check_data(images, masks)
    if report.errors:
        raise UserError(f"Nothing was trained. Mend these first:\n{name_some(report.errors, 20, chr(10))}")
    for warning in report.warnings():
        print(f"warning: {warning}", file=sys.stderr)
    folders = {"images": str(images.resolve()), "masks": str(masks.resolve())}
    return report, {"type": "ShadowDataset", "name": "own", "warn_of_resizing": False} | folders


def _validation_indices(report: DataReport) -> list[int]:
    """Chosen by a hash of the names, so the same data always split alike. Duplicates stay on one side."""
    twins = {index: group for group in report.duplicates() for index in group}
    groups = {tuple(twins.get(index, [index])) for index in range(len(report.pairs))}
    if len(groups) < 2:
        raise UserError("Training needs at least two different pairs, or --val-images and --val-masks.")
    wanted = min(max(1, round(_VALIDATION_SHARE * len(report.pairs))), _MAX_VALIDATION)
    names = [inspection.pair.name.encode(errors="replace") for inspection in report.pairs]
    chosen: list[int] = []
    for group in sorted(groups, key=lambda group: (zlib.crc32(names[group[0]]), group))[:-1]:
        if len(chosen) < wanted:
            chosen += group
    return sorted(chosen)


def split_data(job: TrainingJob) -> Data:
    if (job.val_images is None) != (job.val_masks is None):
        raise UserError("--val-images and --val-masks go together.")
    for folder in filter(None, (job.images, job.masks, job.val_images, job.val_masks)):
        if job.out.is_relative_to(folder.resolve()):
            raise UserError(f"{job.out} lies inside {folder}, so its pictures would pass for data. Choose another.")
    report, dataset = _checked(job.images, job.masks)
    pairs = [inspection.pair for inspection in report.pairs]
    if job.val_images and job.val_masks:
        val_report, val_set = _checked(job.val_images, job.val_masks)
        return Data(pairs, [inspection.pair for inspection in val_report.pairs], dataset, val_set)
    val = _validation_indices(report)
    train = sorted(set(range(len(pairs))) - set(val))
    train_set, val_set = (dataset | {"indices": indices} for indices in (train, val))
    return Data([pairs[index] for index in train], [pairs[index] for index in val], train_set, val_set)


def _recipe(job: TrainingJob) -> Config:
    """The config to start from, with the starting model and its input size put in."""
    if job.start is None:
        return read_config(job.config or config_folder() / "svl_detail_bundled.py")
    spec = job.start.spec()
    config = read_config(
        job.config or config_folder() / _RECIPES.get(spec.model["decode_head"]["type"], "svl_detail_bundled.py")
    )
    config.model, config.load_from = job.start.segmentor_config(), str(job.out / "start.pth")
    config.optim_wrapper.optimizer.lr *= _RATE_FROM_MODEL
    pipelines = [config[f"{stage}_dataloader"].dataset.pipeline for stage in ("train", "test")]
    for step in chain(*pipelines, config.get("test_pipeline", []), config.get("tta_pipeline", [])):
        if step.type == "PillowResize":
            step.update(size=spec.preprocessing.size, interpolation=spec.preprocessing.interpolation)
    return config


def _scale_schedule(config: Config, steps: int) -> None:
    factor = steps / config.train_cfg.max_iters
    for scheduler in config.param_scheduler:
        scheduler.update({key: round(scheduler[key] * factor) for key in ("begin", "end") if key in scheduler})
    config.param_scheduler = [s for s in config.param_scheduler if s.get("end", steps) > s.get("begin", 0) + 1] or None
    interval = max(1, steps // _VALIDATIONS)
    config.train_cfg.update(max_iters=steps, val_interval=interval)
    config.default_hooks.checkpoint.update(interval=min(interval, 50), max_keep_ckpts=1, save_best="BER", rule="less")


def make_config(job: TrainingJob, data: Data) -> Config:
    if job.steps is not None and job.steps < 1:
        raise UserError(f"--steps is at least 1, not {job.steps}.")
    config = _recipe(job)
    passes = _PASSES * len(data.train) // config.train_dataloader.batch_size
    _scale_schedule(config, job.steps or min(max(passes, _MIN_STEPS), _MAX_STEPS))
    config.train_dataloader.dataset = data.train_set | {"pipeline": config.train_dataloader.dataset.pipeline}
    val_set = data.val_set | {"pipeline": config.test_dataloader.dataset.pipeline}
    config.val_dataloader.dataset = config.test_dataloader.dataset = val_set
    config.default_hooks.feature_cache.folder = str(job.out / "feature_cache")
    config.work_dir, config.log_level = str(job.out / "run"), "ERROR"

    files = [file for pair in (*data.train, *data.val) for file in (pair.image, pair.mask)]
    inputs = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    identity = (config.to_dict(), inputs, job.start and job.start.identity())
    config.job = hashlib.sha256(ascii(identity).encode()).hexdigest()
    return config
