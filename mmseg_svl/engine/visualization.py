"""Sample pictures, through mmengine's visualiser and so to every backend that it has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from mmseg.structures import SegDataSample

from mmseg_svl.imaging.drawing import contact_sheet, dark_error_map, error_map, heat_map, overlay
from mmseg_svl.imaging.folders import sample_name
from mmseg_svl.imaging.images import read_image, resize
from mmseg_svl.imaging.masks import CUT


def draw_sample(sample: SegDataSample) -> np.ndarray:
    """The photograph, the prediction, its errors and the head's own maps, side by side."""
    rgb = sample.ori_rgb if "ori_rgb" in sample else read_image(sample.img_path)
    mask = sample.pred_sem_seg.data[0].cpu().numpy() > 0
    maps = {name: resize(levels, mask.shape) for name, levels in sample.get("head_maps", {}).items()}
    panels = [("photograph", rgb), ("prediction", overlay(rgb, mask))]
    if "gt_levels" in sample:
        truth = sample.gt_levels > CUT
        panels.append(("errors: orange false, blue missed", error_map(truth, mask)))
        if "dark" in maps:
            panels.append(("errors: red in the dark regions", dark_error_map(truth, mask, maps["dark"] > CUT)))
    return contact_sheet(panels + [(f"{name} map", heat_map(levels)) for name, levels in maps.items()])


@HOOKS.register_module()
class ShadowVisualizationHook(Hook):
    """Draws the first images of each validation. With `draw`, which `--show-dir` sets, it draws every test image.

    Args:
        samples: How many validation images to draw.
        draw: Draw every test image.
        show: Open a window in place of writing a file.
        wait_time: The seconds for which it stays open.
    """

    def __init__(self, samples: int = 4, draw: bool = False, show: bool = False, wait_time: float = 0) -> None:
        self.samples, self.draw, self.show, self.wait_time = samples, draw, show, wait_time

    def _draw(self, runner: Runner, stage: str, outputs: Sequence[SegDataSample], step: int) -> None:
        for sample in outputs:
            # A backend makes a file name of it. The escapes keep a/x and a_x apart.
            name = sample_name(sample).replace("%", "%25").replace("/", "%2F")
            picture = draw_sample(sample)
            if self.show:
                runner.visualizer.show(picture, win_name=name, wait_time=self.wait_time)
            elif is_main_process():
                runner.visualizer.add_image(f"{stage}_{name}", picture, step)
            elif local := runner.visualizer._vis_backends.get("LocalVisBackend"):  # it is silent on other ranks
                local.add_image(f"{stage}_{name}", picture, step)

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if is_main_process():
            left = max(0, self.samples - batch_idx * len(outputs))
            self._draw(runner, "val", outputs[:left], runner.iter)

    def after_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.draw:
            self._draw(runner, "test", outputs, 0)
