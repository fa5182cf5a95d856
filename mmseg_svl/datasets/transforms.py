"""The steps of a pipeline. As everywhere in mmseg, `img` is BGR."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import PixelData
from mmseg.registry import TRANSFORMS
from mmseg.structures import SegDataSample

from mmseg_svl import registry
from mmseg_svl.compat import register_image_loader
from mmseg_svl.imaging.images import ImageSource, read_image, resize
from mmseg_svl.imaging.masks import CUT, read_mask_for


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


class LoadPhoto(BaseTransform):
    """Reads a path with the project's one image reader, or takes an array, which mmseg's APIs deliver as BGR.

    In a config it is `dict(type='LoadImageFromFile', _scope_='mmseg_svl')`.
    """

    def transform(self, results: dict | ImageSource) -> dict:
        if not isinstance(results, dict):
            results = {"img" if isinstance(results, np.ndarray) else "img_path": results}
        if "img" in results:
            results.update(img=read_image(results["img"]), img_path=None)
        else:
            results["img"] = swap_red_and_blue(read_image(results["img_path"]))
        results["ori_shape"] = results["img_shape"] = results["img"].shape[:2]
        results["ori_img"] = results["img"]
        return results


register_image_loader(registry.TRANSFORMS, LoadPhoto)


@TRANSFORMS.register_module()
class LoadShadowMask(BaseTransform):
    """Reads the mask, if the sample has one, as 0 and 1 at the image's size. `gt_levels` keeps its 8-bit values."""

    def transform(self, results: dict) -> dict:
        if results.get("seg_map_path"):
            levels = read_mask_for(results["seg_map_path"], results["img_path"], results["ori_shape"])
            results.update(gt_levels=levels, gt_seg_map=(levels > CUT).view(np.uint8), seg_fields=["gt_seg_map"])
        return results


@TRANSFORMS.register_module()
class PillowResize(BaseTransform):
    """Resizes to `size` (one number, or height and width) with Pillow's anti-aliased filters.

    Args:
        mask_interpolation: How to resize the mask, which is then cut at a half. None leaves it whole, for testing.
    """

    def __init__(
        self, size: int | Sequence[int], interpolation: str = "bicubic", mask_interpolation: str | None = None
    ) -> None:
        self.shape = (size, size) if isinstance(size, int) else (size[0], size[1])
        self.interpolation, self.mask_interpolation = interpolation, mask_interpolation

    def transform(self, results: dict) -> dict:
        results.update(img=resize(results["img"], self.shape, self.interpolation), img_shape=self.shape)
        if self.mask_interpolation and "gt_seg_map" in results:
            labels = results["gt_seg_map"]
            mask = (resize((labels == 1) * np.uint8(255), self.shape, self.mask_interpolation) > CUT).view(np.uint8)
            if (labels > 1).any():  # an earlier step padded with the ignore index
                nearest = resize(labels, self.shape, "nearest")
                mask = np.where(nearest > 1, nearest, mask)
            results["gt_seg_map"] = mask
        return results


@TRANSFORMS.register_module()
class PackShadowInputs(BaseTransform):
    """Ends a pipeline.

    Args:
        originals: Also pack the photograph and the 8-bit mask, for the CRF, the metric and the pictures.
            Training needs neither.
    """

    META = ("img_path", "seg_map_path", "name", "dataset", "subset", "ori_shape", "img_shape", "flip", "flip_direction")

    def __init__(self, originals: bool = True) -> None:
        self.originals = originals

    def transform(self, results: dict) -> dict:
        sample = SegDataSample(metainfo={key: results[key] for key in self.META if key in results})
        if "gt_seg_map" in results:
            sample.gt_sem_seg = PixelData(data=torch.from_numpy(results["gt_seg_map"].astype(np.int64)[None]))
        if self.originals:
            # Arrays, so that they stay on the CPU.
            sample.ori_rgb = swap_red_and_blue(results.get("ori_img", results["img"]))
            if "gt_levels" in results:
                sample.gt_levels = results["gt_levels"]
        return {"inputs": torch.from_numpy(results["img"].transpose(2, 0, 1).copy()), "data_samples": sample}
