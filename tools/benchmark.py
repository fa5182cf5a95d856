"""Time each row beside what the published programs do, and print how many times faster it is."""

import argparse
import json
import multiprocessing
import os
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from importlib.resources import files as package_files
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from mmseg_svl import ShadowDetector, cli, dense_crf  # noqa: F401  # cli sets the process up as the commands do

# isort: split
import baselines
import numpy as np
import torch
import transformers
from baselines import seconds
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmseg.registry import MODELS

from mmseg_svl.datasets.transforms import PackShadowInputs
from mmseg_svl.engine.cache import FeatureCache
from mmseg_svl.evaluation.folders import compare_folders
from mmseg_svl.export.checkpoint import write_model
from mmseg_svl.export.description import spec_of
from mmseg_svl.export.job import export_model
from mmseg_svl.imaging.folders import list_images
from mmseg_svl.imaging.images import read_image, resize, write_image
from mmseg_svl.inference.job import predict_files
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.utils.configs import config_folder

ROWS = ("svl_train", "svl_predict", "dark_region_predict", "dark_region_train", "crf", "bundled_predict", "evaluate")
SAMPLES, VIEWS = 160_000, 2 * 4089  # the paper's schedule on SBU
Times = tuple[float, float]  # the baseline's and ours


def baseline(function: Callable[..., float], *arguments: Any) -> float:
    """In a process of its own, with torch's default allocator."""
    os.environ["THP_MEM_ALLOC_ENABLE"] = "0"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _darkness(rgb: np.ndarray) -> np.ndarray:
    """A probability as smooth as a network's."""
    return resize(resize(255 - rgb.max(2), (60, 80)), (rgb.shape[0], rgb.shape[1]))


class Benchmark:
    def __init__(self, folder: Path, images: Path) -> None:
        self.folder = folder
        self.photos = [resize(read_image(file), (480, 640)) for file in islice(cycle(list_images(images)), 20)]
        self.files = [folder / f"photos/{index}.jpg" for index in range(len(self.photos))]
        for file, photo in zip(self.files, self.photos):
            write_image(file, photo)

    @cached_property
    def vit(self) -> Path:
        sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
        settings = transformers.DINOv3ViTConfig(num_register_tokens=4, **sizes)
        transformers.DINOv3ViTModel(settings).save_pretrained(self.folder / "vit")
        return self.folder / "vit"

    def _build(self, name: str) -> tuple[Config, Any]:
        """The paper's model, with random weights."""
        config = Config.fromfile(config_folder() / f"{name}_sbu.py")
        if name == "svl":
            config.model.backbone.name = str(self.vit)
            config.model.decode_head.consistency.text = {"type": "LearnedReference", "width": 768}
        config.optim_wrapper.optimizer.lr = 1e-6
        return config, MODELS.build(config.model)

    def _stepper(self, config: Config, model: Any, count: int) -> Callable[[int], object]:
        """A training step on the given batch of `count` photographs."""
        optimiser, side = build_optim_wrapper(model, config.optim_wrapper), config.model.data_preprocessor.input_size
        images = [resize(photo, (side, side)) for photo in self.photos]
        packed = [PackShadowInputs(False)({"img": x, "gt_seg_map": _darkness(x) > 160}) for x in images]

        def step(index: int) -> object:
            batch = packed[index * count : (index + 1) * count]
            samples = [item["data_samples"].clone() for item in batch]
            return model.train_step({"inputs": [item["inputs"] for item in batch], "data_samples": samples}, optimiser)

        return step

    def _predict(self, model: Path | None, files: list[Path]) -> float:
        """What `mmseg-svl predict` does, once the model is loaded."""
        folder = ModelFolder.open(model)
        detector = ShadowDetector.load(folder, device="cpu")
        detector(files[0])
        out = tempfile.mkdtemp(dir=self.folder)
        return seconds(lambda: predict_files(files, out, folder, load=lambda **_: detector), 1, False) / len(files)

    def _saved(self, name: str) -> Path:
        config, model = self._build(name)
        if name == "svl":
            model.decode_head.decoder[-1].bias.data.fill_(2)  # off the threshold, or random masks would fail the check
        write_model(self.folder / name, spec_of(config), model, "")
        return self.folder / name

    @cached_property
    def svl_baseline(self) -> float:
        print(f"  bare ViT-L: {baseline(baselines.time_backbone, self.vit):.3f} s")
        return baseline(baselines.time_predict, self.vit, self.files[:4], self.folder)

    def svl_train(self) -> Times:
        config, model = self._build("svl")
        model.backbone.cache = FeatureCache(self.folder / "cache", "benchmark", bits=16, budget=1e10, patience=99)
        step = self._stepper(config, model, 4)
        step(0)
        miss, hit = seconds(lambda: step(1), 1, warm_up=False) / 4, seconds(lambda: step(1), 5) / 4
        print(f"  a sample: {miss:.3f} s on a cache miss, {hit:.3f} s on a hit")
        return baseline(baselines.time_step, self.vit, 4), (VIEWS * miss + (SAMPLES - VIEWS) * hit) / SAMPLES

    def svl_predict(self) -> Times:
        write_image(self.folder / "sample/photo.jpg", self.photos[0])
        export_model(self._saved("svl"), self.folder / "int8", int8=True, samples=self.folder / "sample")
        return self.svl_baseline, self._predict(self.folder / "int8", self.files[:4])

    def dark_region_predict(self) -> Times:
        print(f"  bare ResNeXt-101: {baseline(baselines.time_backbone, None):.3f} s")
        ours = self._predict(self._saved("dark_region"), self.files)
        return baseline(baselines.time_predict, None, self.files, self.folder), ours

    def dark_region_train(self) -> Times:
        step = self._stepper(*self._build("dark_region"), 6)
        return baseline(baselines.time_step, None, 6), seconds(lambda: step(0), 2) / 6

    def crf(self) -> Times:
        """The worse of the two sizes. The large image is a mosaic, since an enlarged one would be too smooth."""
        mosaic = np.vstack([np.hstack(list(islice(cycle(self.photos), 7 * row, 7 * row + 7))) for row in range(7)])
        results = []
        for photos, repeats in ((self.photos, 3), ([mosaic[:3000, :4000].copy()], 1)):
            cases = [(np.array(photo), _darkness(photo)) for photo in photos]
            ours = seconds(lambda cases=cases: [dense_crf(*case) for case in cases], 3) / len(cases)  # type: ignore[misc]
            results.append((baseline(baselines.time_crf, cases, repeats), ours))
            print(f"  {photos[0].shape[1]}×{photos[0].shape[0]}: {results[-1][0]:.3f} s against {ours:.3f} s")
        return min(results, key=lambda times: times[0] / times[1])

    def bundled_predict(self) -> Times:
        return self.svl_baseline, self._predict(None, self.files)

    def evaluate(self) -> Times:
        predictions, masks = self.folder / "predictions", self.folder / "masks"
        for index, photo in enumerate(self.photos):
            write_image(predictions / f"{index}.png", dense_crf(photo, _darkness(photo)))
            write_image(masks / f"{index}.png", _darkness(photo) > 160)
        for folder in (predictions, masks):
            for index in range(len(self.photos), 638):
                shutil.copy(folder / f"{index % len(self.photos)}.png", folder / f"{index}.png")
        ours = seconds(lambda: compare_folders([predictions], masks).results(), 3)
        return baseline(baselines.time_evaluate, predictions, masks), ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write {row: ratio} here")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--images", type=Path, metavar="DIR", help="photographs (default: the package's samples)")
    given, ratios = parser.parse_args(), {}
    init_default_scope("mmseg")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MMSEG_SVL_CACHE"] = folder
        benchmark = Benchmark(Path(folder), given.images or Path(str(package_files("mmseg_svl") / "samples")))
        for row in given.rows:
            theirs, ours = getattr(benchmark, row)()
            ratios[row] = round(theirs / ours, 2)
            print(f"{row}: {theirs:.3f} s against {ours:.3f} s, {ratios[row]}×", flush=True)
    if given.json:
        given.json.write_text(json.dumps(ratios, indent=1) + "\n")


if __name__ == "__main__":
    main()
