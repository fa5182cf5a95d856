"""BER in mmseg's validation and test loops."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import MessageHub, MMLogger, print_log
from mmseg.registry import METRICS

from mmseg_svl.errors import UserError
from mmseg_svl.evaluation.counts import ImageCounts, count_image
from mmseg_svl.evaluation.protocols import find_protocol
from mmseg_svl.evaluation.scores import summarise
from mmseg_svl.evaluation.tables import results_table
from mmseg_svl.imaging.folders import sample_name
from mmseg_svl.imaging.images import resize, write_image
from mmseg_svl.imaging.masks import CUT
from mmseg_svl.storage import write_text


def _prediction(sample: dict) -> np.ndarray:
    """8-bit levels. Only `ShadowSegmentor` is known to give probabilities that are cut at a half."""
    if "head_maps" in sample:
        return (sample["seg_logits"]["data"][0] * 255).round().byte().cpu().numpy()
    return (sample["pred_sem_seg"]["data"][0] == 1).cpu().numpy() * np.uint8(255)


def _flatten(summary: dict[str, Any], prefix: str = "") -> dict[str, float]:
    """The defined numbers of a summary, under the names that logs show."""
    flat: dict[str, float] = {}
    for key, value in summary.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}/")
        elif isinstance(value, int | float):
            flat[prefix + ("BER" if key == "ber" else key)] = value
    return flat


@METRICS.register_module()
class BERMetric(BaseMetric):
    """BER and its companions, exact under any number of processes. Several data sets are scored apart and merged.

    Args:
        protocol: One of `PROTOCOLS`.
        hard: Also score the hard cases and the dark regions, if the pipeline packs the photographs.
        output_dir: Write each mask here. mmseg's `--out` sets it, and `keep_results`, which has no effect.
        folder_per_dataset: Write them to a subfolder for each data set.
    """

    default_prefix = ""

    def __init__(
        self,
        protocol: str = "default",
        hard: bool = True,
        output_dir: str | None = None,
        keep_results: bool = False,
        folder_per_dataset: bool = False,
        prefix: str = "",
    ) -> None:
        # "gpu" gathers objects over the process group, gloo's too. "cpu" needs a shared folder.
        super().__init__(collect_device="gpu", prefix=prefix)
        self.protocol, self.hard, self.output_dir = find_protocol(protocol), hard, output_dir
        self.folder_per_dataset = folder_per_dataset

    def _count(self, name: str, sample: dict, prediction: np.ndarray) -> ImageCounts:
        rgb = sample.get("ori_rgb") if self.hard else None
        dark = sample.get("head_maps", {}).get("dark")
        dark = None if dark is None else resize(dark, prediction.shape) > CUT
        mask = sample.get("gt_levels")
        if mask is None:
            labels = sample["gt_sem_seg"]["data"][0].cpu().numpy()
            if labels.shape != prediction.shape:
                raise UserError(f"{name}: the mask was resized. A test pipeline must leave it at the image's size.")
            counted = labels != 255
            mask, prediction, rgb = (labels[counted] > 0) * np.uint8(255), prediction[counted], None
        counts = count_image(name, mask, prediction, self.protocol, rgb, dark)
        return replace(counts, dataset=sample.get("dataset", ""), subset=sample.get("subset"))

    def _write(self, name: str, sample: dict, prediction: np.ndarray) -> None:
        # Several data sets may use the same names.
        folder = sample.get("dataset", "") if self.folder_per_dataset else ""
        file = Path(str(self.output_dir), folder, f"{name}.png")
        inputs = [sample.get(key) for key in ("img_path", "seg_map_path")]
        if file.exists() and any(path and file.samefile(path) for path in inputs):
            raise UserError(f"{file} is an input, and would be overwritten. Choose another folder for --out.")
        write_image(file, prediction > CUT)

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            name, prediction = sample_name(sample), _prediction(sample)
            if self.output_dir:
                self._write(name, sample, prediction)
            # One result for each image, so that mmengine can drop those that pad the last batch.
            labelled = "gt_levels" in sample or "gt_sem_seg" in sample
            self.results.append(self._count(name, sample, prediction) if labelled else None)

    def compute_metrics(self, results: list[ImageCounts | None]) -> dict[str, float]:
        images = [image for image in results if image is not None]
        if not images:
            print_log(f"{len(results)} images have no masks, so there is nothing to score.", "current")
            return {"images": len(results)}
        datasets = sorted({image.dataset for image in images})
        groups = {name: [image for image in images if image.dataset == name] for name in datasets if len(datasets) > 1}
        for subset in sorted({image.subset for image in images if image.subset}):
            groups[subset] = [image for image in images if image.subset == subset]
        parts = {name: summarise(group, self.protocol) for name, group in groups.items()}
        whole = summarise(images, self.protocol)

        rows = [{"name": name} | part for name, part in [*parts.items(), (" + ".join(datasets), whole)]]
        print_log(f"\n{results_table(rows).terminal()}", "current")
        log_file = MMLogger.get_current_instance().log_file
        if log_file and MessageHub.get_current_instance().get_info("loop_stage") in ("val", "test"):
            write_text(Path(log_file).with_name("results.json"), json.dumps(rows, indent=1))
        return _flatten(whole | parts)
