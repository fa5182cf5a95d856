"""Time each row beside what the published programs do, and print how many times faster it is."""

import argparse
import json
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cached_property
from importlib.resources import files as package_files
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from mmseg_svl import ShadowDetector, cli, dense_crf  # cli sets the process up as the commands do

# isort: split
import baselines
import numpy as np
import torch
from baselines import seconds
from feeding import feeding_rates
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.registry import init_default_scope
from mmseg.registry import MODELS, RUNNERS
from paper_models import paper_config, random_vit

from mmseg_svl.engine.devices import device_name, pick_device
from mmseg_svl.engine.precision import use_mixed_precision
from mmseg_svl.evaluation.folders import compare_folders
from mmseg_svl.export.checkpoint import write_model
from mmseg_svl.export.description import spec_of
from mmseg_svl.export.job import export_model
from mmseg_svl.imaging.folders import list_images
from mmseg_svl.imaging.images import read_image, resize, write_image
from mmseg_svl.inference.job import predict_files
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.utils.parallel import usable_cores

# Training comes last, since it changes the allocator for the rest of the process.
ROWS = ("svl_predict", "dark_region_predict", "bundled_predict", "crf", "evaluate", "svl_train", "dark_region_train")
SAMPLES, VIEWS = 160_000, 2 * 4089  # the paper's schedule on SBU


class Times(NamedTuple):
    theirs: float
    ours: float
    precision: str = "float32"


def apart(function: Callable, *arguments: Any, cores: set[int] | None = None) -> Any:
    """In a process of its own, with torch's default allocator."""
    os.environ["THP_MEM_ALLOC_ENABLE"] = "0"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (cores,)) as pool:
        return pool.submit(function, *arguments).result()


def _start(cores: set[int] | None) -> None:
    init_default_scope("mmseg")
    if cores:
        os.sched_setaffinity(0, cores)
        torch.set_num_threads(1)


def _darkness(rgb: np.ndarray) -> np.ndarray:
    """A probability as smooth as a network's."""
    return resize(resize(255 - rgb.max(2), (60, 80)), (rgb.shape[0], rgb.shape[1]))


class _Stopwatch(Hook):
    """The time of a step in each span between two `marks`, and how long a GPU works in each step after the last."""

    def __init__(self, marks: list[int]) -> None:
        self.marks, self.times, self.busy = marks, list[float](), 0.0

    def after_train_iter(self, runner: Any, batch_idx: int, **_: Any) -> None:
        if (done := batch_idx + 1) not in (*self.marks, runner.max_iters):
            return
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())
        if done == self.marks[-1] < runner.max_iters:  # the profiler slows the steps, so they are not the timed ones
            self.profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
            self.profile.start()
        elif done > self.marks[-1]:
            self.profile.stop()
            work = sum(x.self_device_time_total for x in self.profile.key_averages()) / 1e6
            self.busy = work / (done - self.marks[-1])

    def steps(self) -> np.ndarray:
        return np.diff(self.times[: len(self.marks)]) / np.diff(self.marks)


class Benchmark:
    def __init__(self, folder: Path, images: Path, device: str) -> None:
        self.folder, self.device, self.on_gpu = folder, device, device != "cpu"
        self.photos = [resize(read_image(file), (480, 640)) for file in islice(cycle(list_images(images)), 20)]
        self.files = [folder / f"images/{index:03}.jpg" for index in range(400 if self.on_gpu else 20)]
        for index, (file, photo) in enumerate(zip(self.files, cycle(self.photos))):
            write_image(file, photo := np.roll(photo, index, axis=1))  # no two alike, or the cache would hit
            write_image(folder / f"masks/{file.stem}.png", _darkness(photo) > 160)

    def _train(self, config: Config, marks: list[int]) -> tuple[np.ndarray, str]:
        """The time of a sample in each span of a real run under `--amp`, its loader and its hooks included."""
        config.update(val_cfg=None, val_dataloader=None, val_evaluator=None, log_level="ERROR")
        config.work_dir, config.default_hooks.checkpoint = tempfile.mkdtemp(dir=self.folder), None
        config.train_dataloader.update({} if self.on_gpu else {"num_workers": 1, "pin_memory": False})
        config.train_cfg.max_iters, config.optim_wrapper.optimizer.lr = marks[-1] + 5 * self.on_gpu, 1e-6
        use_mixed_precision(config)
        cli.keep_freed_memory()
        runner = RUNNERS.build(config)
        runner.register_hook(watch := _Stopwatch(marks))
        runner.train()
        if self.on_gpu:
            print(f"  the GPU waits for {max(0, 1 - watch.busy / watch.steps()[-1]):.0%} of a step")
        precision = {"Bfloat16OptimWrapper": "bfloat16", "AmpOptimWrapper": "float16"}.get(config.optim_wrapper.type)
        return watch.steps() / config.train_dataloader.batch_size, precision or "float32"

    def _predict(self, model: Path | None, files: list[Path]) -> float:
        """What `mmseg-svl predict` does, once the model is loaded."""
        folder = ModelFolder.open(model)
        detector = ShadowDetector.load(folder, device=self.device)
        detector(files[: detector.batch_size])
        out = tempfile.mkdtemp(dir=self.folder)
        return seconds(lambda: predict_files(files, out, folder, load=lambda **_: detector), 1, False) / len(files)

    def _saved(self, name: str) -> Path:
        """For a CPU, as `export --int8` makes it."""
        config = paper_config(name, self.folder)
        model = MODELS.build(config.model)
        # Off the threshold, or random masks would fail int8's check.
        write_model(self.folder / name, replace(spec_of(config), threshold=0.1), model, "")
        if self.on_gpu:
            return self.folder / name
        write_image(self.folder / "sample/photo.jpg", self.photos[0])
        export_model(self.folder / name, self.folder / f"{name}_int8", int8=True, samples=self.folder / "sample")
        return self.folder / f"{name}_int8"

    def _their_prediction(self, vit: Path | None, files: list[Path]) -> float:
        print(f"  the bare backbone: {apart(baselines.time_backbone, self.device, vit):.3f} s")
        return apart(baselines.time_predict, self.device, vit, files, self.folder)

    @cached_property
    def svl_baseline(self) -> float:
        return self._their_prediction(random_vit(self.folder), self.files[: 20 if self.on_gpu else 4])

    def svl_train(self) -> Times:
        config, (batch, misses, hits) = paper_config("svl", self.folder), (16, 10, 60) if self.on_gpu else (4, 1, 6)
        loader, first = config.train_dataloader, 3 if self.on_gpu else 1
        loader.batch_size, loader.sampler.shuffle, loader.dataset.indices = batch, False, batch * (first + misses)
        loader.dataset.pipeline = [step for step in loader.dataset.pipeline if step["type"] != "RandomFlip"]
        config.default_hooks.feature_cache.update(enabled=True)
        settled = first + misses + (20 if self.on_gpu else 1)  # until then, entries are read that were not yet written
        (miss, _, hit), precision = self._train(config, [first, first + misses, settled, settled + hits])
        print(f"  a sample: {miss:.4f} s on a cache miss, {hit:.4f} s on a hit")
        theirs = apart(baselines.time_step, self.device, random_vit(self.folder), batch)
        return Times(theirs, (VIEWS * miss + (SAMPLES - VIEWS) * hit) / SAMPLES, precision)

    def svl_predict(self) -> Times:
        ours = self._predict(self._saved("svl"), self.files if self.on_gpu else self.files[:4])
        return Times(self.svl_baseline, ours, "bfloat16" if self.on_gpu else "int8")

    def dark_region_predict(self) -> Times:
        ours = self._predict(self._saved("dark_region"), self.files)
        return Times(self._their_prediction(None, self.files[:20]), ours, "float32" if self.on_gpu else "int8")

    def dark_region_train(self) -> Times:
        (ours,), precision = self._train(paper_config("dark_region", self.folder), [10, 50] if self.on_gpu else [1, 3])
        return Times(apart(baselines.time_step, self.device, None, 6), ours, precision)

    @cached_property
    def large(self) -> np.ndarray:
        """12 megapixels. It is a mosaic, since an enlarged photograph would be too smooth."""
        rows = [np.hstack(list(islice(cycle(self.photos), 7 * row, 7 * row + 7))) for row in range(7)]
        return np.vstack(rows)[:3000, :4000].copy()

    def crf(self) -> Times:
        """The worse of the two sizes."""
        results = []
        for photos, repeats in ((self.photos, 3), ([self.large], 1)):
            cases = [(np.array(photo), _darkness(photo)) for photo in photos]
            ours = seconds(lambda cases=cases: [dense_crf(*case) for case in cases], 3) / len(cases)  # type: ignore[misc]
            results.append(Times(apart(baselines.time_crf, cases, repeats), ours))
            print(f"  {photos[0].shape[1]}×{photos[0].shape[0]}: {results[-1][0]:.3f} s against {ours:.3f} s")
        return min(results, key=lambda times: times[0] / times[1])

    def bundled_predict(self) -> Times:
        return Times(self.svl_baseline, self._predict(None, self.files), "bfloat16" if self.on_gpu else "int8")

    def evaluate(self) -> Times:
        predictions, masks = self.folder / "predictions", self.folder / "truth"
        for index, photo in enumerate(self.photos):
            write_image(predictions / f"{index}.png", dense_crf(photo, _darkness(photo)))
            write_image(masks / f"{index}.png", _darkness(photo) > 160)
        for folder in (predictions, masks):
            for index in range(len(self.photos), 638):
                shutil.copy(folder / f"{index % len(self.photos)}.png", folder / f"{index}.png")
        ours = seconds(lambda: compare_folders([predictions], masks).results(), 3)
        return Times(apart(baselines.time_evaluate, predictions, masks), ours, "whole numbers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write {row: ratio} here")
    parser.add_argument("--rows", nargs="+", choices=(*ROWS, "feeding"), default=(*ROWS, "feeding"))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--images", type=Path, metavar="DIR", help="photographs (default: the package's samples)")
    given, ratios = parser.parse_args(), {}
    if given.device == "cpu" and torch.cuda.is_available():
        parser.error("The Runner would take the GPU. Add --device cuda, or set CUDA_VISIBLE_DEVICES to nothing.")
    print(device_name(pick_device(given.device)), f"with {usable_cores()} cores, and torch {torch.__version__}")
    init_default_scope("mmseg")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MMSEG_SVL_CACHE"] = folder
        benchmark = Benchmark(
            Path(folder), given.images or Path(str(package_files("mmseg_svl") / "samples")), given.device
        )
        for row in (row for row in ROWS if row in given.rows):
            theirs, ours, precision = getattr(benchmark, row)()
            ratios[row] = round(float(theirs / ours), 2)
            print(f"{row}: {theirs:.4g} s against {ours:.4g} s in {precision}, {ratios[row]}×", flush=True)
        if "feeding" in given.rows:
            core = {min(os.sched_getaffinity(0))} if hasattr(os, "sched_getaffinity") else None
            for name, rate in apart(feeding_rates, Path(folder), benchmark.files, benchmark.large, cores=core).items():
                print(f"one core, {name}: {rate:.3g} a second")
    if given.json:
        given.json.write_text(json.dumps(ratios, indent=1) + "\n")


if __name__ == "__main__":
    main()
