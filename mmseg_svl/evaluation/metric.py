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

from mmseg_svl.evaluation.counts import ImageCounts, count_image
from mmseg_svl.evaluation.mask_writer import MaskWriter
from mmseg_svl.evaluation.protocols import find_protocol
from mmseg_svl.evaluation.scores import summarise
from mmseg_svl.evaluation.tables import results_table
from mmseg_svl.imaging.folders import sample_name
from mmseg_svl.imaging.images import resize
from mmseg_svl.imaging.masks import CUT
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import write_text


def _prediction(sample: dict) -> np.ndarray:
    """8-bit levels. Only `ShadowSegmentor` is known to give probabilities that are cut at a half."""
    if "head_maps" in sample:
        return (sample["seg_logits"]["data"][0] * 255).round().byte().cpu().numpy()
    return (sample["pred_sem_seg"]["data"][0] == 1).cpu().numpy() * np.uint8(255)


def _flatten(summary: dict[str, Any], prefix: str = "") -> dict[str, float | None]:
    """The figures of a summary, under the names that logs show."""
    flat: dict[str, float | None] = {}
    for key, value in summary.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}/")
        elif isinstance(value, int | float | None):
            flat[prefix + ("BER" if key == "ber" else key)] = value
    return flat


@METRICS.register_module()
class BERMetric(BaseMetric):
    """BER and its companions, exact under any number of processes. Several data sets are scored apart and merged.

    Args:
        protocol: One of `PROTOCOLS`.
        hard: Also score the hard cases and the dark regions, if the pipeline packs the photographs.
        output_dir: Write each mask here. mmseg's `--out` sets it.
        folder_per_dataset: Write them to a subfolder for each data set.
        overwrite: Also replace files there that were changed, or were not made from these images.
        keep_results: mmseg's `test.py` passes it, and it has no effect.
        prefix: Put before the figures' names, to tell several metrics apart.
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
        overwrite: bool = False,
    ) -> None:
        # "gpu" gathers objects over the process group, gloo's too. "cpu" needs a shared folder.
        super().__init__(collect_device="gpu", prefix=prefix)
        self.protocol, self.hard, self.folder_per_dataset = find_protocol(protocol), hard, folder_per_dataset
        self.writer = MaskWriter(Path(output_dir), overwrite) if output_dir else None
        self.decision = {"crf": None, "threshold": None}  # only ShadowSegmentor tells them

    def _count(self, name: str, sample: dict, prediction: np.ndarray) -> ImageCounts:
        rgb = sample.get("ori_rgb") if self.hard else None
        dark = sample.get("head_maps", {}).get("dark")
        dark = None if dark is None else resize(dark, prediction.shape) > CUT
        mask, ignored = sample.get("gt_levels"), sample.get("gt_ignored")
        if mask is None:
            labels = sample["gt_sem_seg"]["data"][0].cpu().numpy()
            if labels.shape != prediction.shape:
                raise UserError(f"{name}: the mask was resized. A test pipeline must leave it at the image's size.")
            mask, ignored, rgb = (labels > 0) * np.uint8(255), labels > 1, None
        counts = count_image(name, mask, prediction, self.protocol, rgb, dark, ignored)
        return replace(counts, dataset=sample.get("dataset", ""), subset=sample.get("subset"))

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            name, prediction = sample_name(sample), _prediction(sample)
            self.decision = sample.get("decision", self.decision)
            if self.writer:
                # Several data sets may use the same names.
                folder = sample.get("dataset", "") if self.folder_per_dataset else ""
                self.writer.add(sample.get("name") and Path(folder, name).as_posix(), sample, prediction > CUT)
            # One result for each image, so that mmengine can drop those that pad the last batch.
            labelled = "gt_levels" in sample or "gt_sem_seg" in sample
            self.results.append(self._count(name, sample, prediction) if labelled else None)

    def evaluate(self, size: int) -> dict[str, float]:
        if self.writer:
            self.writer.finish()
        return super().evaluate(size)

    def _save(self, rows: list[dict[str, Any]]) -> None:
        """Beside the log. The rows of the evaluator's other metrics stay."""
        log_file = MMLogger.get_current_instance().log_file
        if log_file and MessageHub.get_current_instance().get_info("loop_stage") in ("val", "test"):
            file = Path(log_file).with_name("results.json")
            earlier = json.loads(file.read_bytes()) if file.exists() else []
            others = [row for row in earlier if row.get("prefix", "") != self.prefix]
            own = [row | self.decision | {"prefix": self.prefix} for row in rows]
            write_text(file, json.dumps(others + own, indent=1))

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
        self._save(rows)
        figures = _flatten(whole | parts)
        # Logs take only numbers. This lets `save_best` tell an undefined figure from a mistyped name.
        undefined = {f"{self.prefix}/{name}".lstrip("/") for name, value in figures.items() if value is None}
        hub = MessageHub.get_current_instance()
        hub.update_info("undefined_metrics", undefined | hub.get_info("undefined_metrics", set()), resumed=False)
        return {name: value for name, value in figures.items() if value is not None}
