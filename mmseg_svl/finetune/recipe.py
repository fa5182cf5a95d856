"""The split, the schedule and the config of a `train` run."""

import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mmengine.config import Config

from mmseg_svl.engine.configs import read_config
from mmseg_svl.export.description import spec_of
from mmseg_svl.finetune.split import validation_indices
from mmseg_svl.imaging.check_data import check_data
from mmseg_svl.imaging.mask_sets import Given, Labels, MaskOptions
from mmseg_svl.imaging.masks import MaskReading
from mmseg_svl.imaging.outlines import Outlines
from mmseg_svl.imaging.pairing import Pair
from mmseg_svl.imaging.stored import Bands
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.utils.configs import config_folder, edit_parts
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.storage import StrPath, digest_of

_PASSES, _MIN_STEPS, _MAX_STEPS = 30, 100, 20_000
_VALIDATIONS = 5
_RATE_FROM_MODEL = 0.5
_DEFAULT_RECIPE = "svl_detail_bundled.py"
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
    shadow_value: Given = None
    ignore_value: Given = None
    bands: Bands | None = None
    label: Labels = None


class Data(NamedTuple):
    train: list[Pair]
    val: list[Pair]
    train_set: dict  # the data sets' configs
    val_set: dict
    val_reading: MaskReading


def _checked(job: TrainingJob, images: Path, masks: Path) -> tuple[list[Pair], dict, MaskReading]:
    report = check_data(images, masks, MaskOptions.of(job.shadow_value, job.ignore_value, job.label), job.bands)
    if report.errors:
        raise UserError(f"Nothing was trained. Mend these first:\n{name_some(report.errors, 20, '\n')}")
    for warning in report.warnings():
        print(f"warning: {warning}", file=sys.stderr)
    print(f"In the masks of {masks}, {report.reading.describe()}.")
    dataset = {"type": "ShadowDataset", "name": "own", "warn_of_resizing": False}
    dataset |= {"images": str(images.resolve()), "masks": str(masks.resolve())}
    dataset |= {key: getattr(job, key) for key in ("shadow_value", "ignore_value", "bands")}
    dataset |= {"label": job.label} if job.label else {}
    return [inspection.pair for inspection in report.pairs], dataset, report.reading


def split_data(job: TrainingJob) -> Data:
    if (job.val_images is None) != (job.val_masks is None):
        raise UserError("--val-images and --val-masks go together.")
    for folder in filter(None, (job.images, job.masks, job.val_images, job.val_masks)):
        if job.out.is_relative_to(folder.resolve()):
            raise UserError(f"{job.out} lies inside {folder}, so its pictures would pass for data. Choose another.")
    pairs, dataset, reading = _checked(job, job.images, job.masks)
    if job.val_images and job.val_masks:
        val_pairs, val_set, val_reading = _checked(job, job.val_images, job.val_masks)
        return Data(pairs, val_pairs, dataset, val_set, val_reading)
    val = validation_indices(pairs, job.bands)
    train = sorted(set(range(len(pairs))) - set(val))
    train_set, val_set = (dataset | {"indices": indices} for indices in (train, val))
    return Data([pairs[index] for index in train], [pairs[index] for index in val], train_set, val_set, reading)


def _is_tuned(backbone: dict) -> bool:
    return bool(backbone.get("tuned_blocks") or backbone.get("lora_rank"))


def _recipe(job: TrainingJob) -> Config:
    """The config to start from, with the starting model and its input size put in."""
    if job.start is None:
        return read_config(job.config or config_folder() / _DEFAULT_RECIPE)
    spec = job.start.spec()
    if spec.postprocessing.interpolation == "logits" or spec.preprocessing.fit != "stretch":
        raise UserError(f"{job.start.path} was trained with mmseg's own pipeline. Go on with its config and load_from.")
    recipe = _RECIPES.get(spec.model["decode_head"]["type"], _DEFAULT_RECIPE)
    config = read_config(job.config or config_folder() / recipe)
    decay, is_tuning = config.model.decode_head.get("auxiliary_weight"), _is_tuned(config.model.backbone)
    config.model, config.load_from = job.start.segmentor_config(), str(job.out / "start.pth")
    if "auxiliary_weight" in config.model.decode_head:  # the model's own counts the steps of another run
        config.model.decode_head.auxiliary_weight = decay
    config.optim_wrapper.optimizer.lr *= _RATE_FROM_MODEL
    if _is_tuned(config.model.backbone):
        config.model.backbone.frozen = not is_tuning  # only a recipe that tunes has a rate for it
    own = {"size": None, "interpolation": spec.preprocessing.interpolation}
    return Config(edit_parts(config.to_dict(), lambda part: part | own if part.get("type") == "PillowResize" else part))


def _scale_schedule(config: Config, steps: int) -> None:
    if "max_epochs" in config.train_cfg:
        raise UserError("`train` counts steps, and this config counts epochs. Run it with tools/train.py.")
    factor = steps / config.train_cfg.max_iters

    def scaled(part: dict) -> dict:
        """The rate's schedule and λ's both say when they `begin` and `end`, in steps."""
        return part | {key: round(part[key] * factor) for key in ("begin", "end") if part.get(key)}

    config.model, given = edit_parts([config.model, config.get("param_scheduler") or []], scaled)
    schedulers = [given] if isinstance(given, dict) else given
    config.param_scheduler = [s for s in schedulers if s.get("end", steps) > s.get("begin", 0) + 1] or None
    interval = max(1, steps // _VALIDATIONS)
    config.train_cfg.update(max_iters=steps, val_interval=interval)
    kept = {"interval": min(interval, 50), "max_keep_ckpts": 1, "save_best": "BER"}
    config.default_hooks.checkpoint = {"type": "AtomicCheckpointHook", "by_epoch": False} | kept


def _content_of(file: StrPath) -> str:
    return file.digest() if isinstance(file, Outlines) else digest_of(file)


def _identity(job: TrainingJob, data: Data, config: Config) -> str:
    """Of the settings and the data's content, and not of where the data or the run lie."""
    places = ("images", "masks", "load_from", "work_dir", "revision")
    settings = edit_parts(config.to_dict(), lambda part: {key: x for key, x in part.items() if key not in places})
    files = [file for pair in (*data.train, *data.val) for file in (pair.image, pair.mask)]
    identity = settings, list(thread_map(_content_of, files, ahead=64)), job.start and job.start.identity()
    return hashlib.sha256(ascii(identity).encode()).hexdigest()


def make_config(job: TrainingJob, data: Data) -> Config:
    if job.steps is not None and job.steps < 1:
        raise UserError(f"--steps is at least 1, not {job.steps}.")
    config = _recipe(job)
    passes = _PASSES * len(data.train) // config.train_dataloader.batch_size
    _scale_schedule(config, job.steps or min(max(passes, _MIN_STEPS), _MAX_STEPS))
    if (given := config.train_dataloader.dataset).type == "MixedDataset":
        given.datasets[0] = data.train_set | {"pipeline": given.datasets[0].get("pipeline") or given.pipeline}
    else:
        config.train_dataloader.dataset = data.train_set | {"pipeline": given.pipeline}
    val_set = data.val_set | {"pipeline": config.test_dataloader.dataset.pipeline}
    config.val_dataloader.dataset = config.test_dataloader.dataset = val_set
    # The recipe may be one of mmseg's own.
    config.runner_type, config.val_evaluator = "ShadowRunner", {"type": "BERMetric"}
    config.default_hooks.setdefault("feature_cache", {"type": "FeatureCacheHook"})
    spec_of(config)  # a model that can't be exported isn't trained
    config.job = _identity(job, data, config)
    config.default_hooks.feature_cache.folder = str(job.out / "feature_cache")
    config.work_dir, config.log_level = str(job.out / "run"), "ERROR"
    return config
