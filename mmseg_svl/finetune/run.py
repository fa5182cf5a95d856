"""Training on two folders: the config is written for the user, and the Runner does the rest."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import RUNNERS
from tqdm import tqdm

from mmseg_svl.engine.precision import use_mixed_precision
from mmseg_svl.engine.runner import LATEST
from mmseg_svl.evaluation.folders import Comparison
from mmseg_svl.evaluation.predictions import Method
from mmseg_svl.evaluation.protocols import PROTOCOLS
from mmseg_svl.evaluation.report import write_report
from mmseg_svl.evaluation.tables import results_table
from mmseg_svl.export.checkpoint import load_checkpoint, write_model
from mmseg_svl.export.job import add_graphs
from mmseg_svl.finetune.recipe import Data, TrainingJob, make_config, split_data
from mmseg_svl.finetune.split import split_table
from mmseg_svl.imaging.images import write_image
from mmseg_svl.inference.detector import ShadowDetector
from mmseg_svl.models.building import load_segmentor
from mmseg_svl.store.card import model_card, terms_in
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import atomic_path, check_unused, exclusive, sweep, write_text


class _Progress(Hook):
    def before_train(self, runner: Runner) -> None:
        self.bar = tqdm(initial=runner.iter, total=runner.max_iters, desc="Training", unit="step", mininterval=1)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.bar.update()

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        if "BER" in metrics:
            self.bar.set_postfix_str(f"validation BER {metrics['BER']:.2f}")

    def after_train(self, runner: Runner) -> None:
        self.bar.close()


def _claim(job: TrainingJob, config: Config) -> None:
    """Save the config, or make sure that it is the one that the folder's run was started with."""
    saved = job.out / "config.py"
    sweep(job.out)
    if not saved.exists():
        check_unused(job.out)
    elif Config.fromfile(saved).get("job") != config.job:
        raise UserError(f"{job.out} holds a run with other data or settings. Choose a new folder.")
    write_text(saved, config.pretty_text)  # its paths follow a run that has moved


def _train(config: Config) -> Path:
    """Train or resume, and return the checkpoint that did best in validation."""
    work = Path(config.work_dir)
    config.resume = LATEST
    use_mixed_precision(config)
    runner = RUNNERS.build(config)
    runner.register_hook(_Progress())
    runner.train()
    return work / Path(runner.message_hub.get_info("best_ckpt", f"iter_{runner.max_iters}.pth")).name


def _validate(name: str, detector: ShadowDetector, data: Data, folder: Path) -> Method:
    files = {pair.name: folder / f"{pair.name}.png" for pair in data.val}
    for file, result in zip(files.values(), detector.stream(pair.image for pair in data.val)):
        if isinstance(result, UserError):
            raise result
        write_image(file, result.levels)
    return Method(name, files, {"crf": detector.spec.postprocessing.crf, "threshold": detector.spec.threshold})


def _finish(job: TrainingJob, data: Data, checkpoint: Path) -> list[dict[str, Any]]:
    """Write the model and the report. The model folder appears last, and marks the run as finished."""
    model = load_checkpoint(checkpoint)
    backbone = name if os.path.exists(name := getattr(model.segmentor.backbone, "name", "")) else None
    with atomic_path(job.out / "model") as folder:
        write_model(folder, *model)
        models = ({"before": job.start} if job.start else {}) | {"trained": ModelFolder(folder, backbone)}
        methods = [
            _validate(name, ShadowDetector.load(source, bands=job.bands), data, job.out / "predictions" / name)
            for name, source in models.items()
        ]
        masks, photos = ({pair.name: getattr(pair, kind) for pair in data.val} for kind in ("mask", "image"))
        comparison = Comparison(PROTOCOLS["default"], methods, masks, photos, bands=job.bands, reading=data.val_reading)
        comparison.count()
        results = comparison.results()
        write_report(comparison, results, job.out / "report")
        training = (
            f"Trained {'from another model' if job.start else 'from scratch'} on "
            f"{len(data.train)} pairs. The figures are on {len(data.val)} other pairs. Those also chose the "
            f"checkpoint, so expect a little less on new images.\n\n{results_table(results, 2).markdown()}"
        )
        write_model(folder, *model._replace(card=model_card(model.spec, training, terms_in(model.card))))
        for finding in add_graphs(folder, model):
            print(finding)
    return results


def train_model(job: TrainingJob) -> list[dict[str, Any]] | None:
    """Train into `job.out`, and return the validation results. A finished run is left as it is, and gives None."""
    job = replace(job, out=job.out.resolve())
    data = split_data(job)
    weights = job.start and load_segmentor(job.start).state_dict()  # a model that doesn't load claims no folder
    config = make_config(job, data)
    with exclusive(job.out, "`train`"):
        _claim(job, config)
        if (job.out / "model").exists():
            return None
        write_text(job.out / "split.csv", split_table(data.train, data.val))
        if job.start:
            with atomic_path(config.load_from) as file:
                torch.save({"state_dict": weights, "meta": {"terms": terms_in(job.start.card() or "")}}, file)
        results = _finish(job, data, _train(config))
        shutil.rmtree(config.default_hooks.feature_cache.folder, ignore_errors=True)
    return results
