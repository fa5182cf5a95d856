"""The steps of a pipeline. As everywhere in mmseg, `img` is BGR."""

from pathlib import Path

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import PixelData
from mmseg.registry import TRANSFORMS
from mmseg.structures import SegDataSample

from mmseg_svl import registry
from mmseg_svl.compat import register_image_loader
from mmseg_svl.imaging.images import ImageSource, read_image, read_picture
from mmseg_svl.imaging.input_size import Resizing, Size, as_shape
from mmseg_svl.imaging.mask_sets import Given, MaskOptions, read_set
from mmseg_svl.imaging.masks import CUT, IGNORED, MaskReading, fit_to_image
from mmseg_svl.utils.errors import UserError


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
            picture = read_picture(results["img_path"], results.get("bands"))
            results.update(img=swap_red_and_blue(picture.filled()), valid=picture.valid)
        results["ori_shape"] = results["img_shape"] = results["img"].shape[:2]
        results["ori_img"] = results["img"]
        return results


register_image_loader(registry.TRANSFORMS, LoadPhoto)


@TRANSFORMS.register_module()
class LoadShadowMask(BaseTransform):
    """Reads the mask, if the sample has one, as 0, 1 and 255 to ignore. `gt_levels` keeps its 8-bit values.

    Our data sets say what their masks' values mean. For another, the masks of each folder are a set, and
    `shadow_value` and `ignore_value` settle one that is ambiguous.

    Args:
        shadow_value: As in `ShadowDataset`.
        ignore_value: Likewise.
    """

    def __init__(self, shadow_value: Given = None, ignore_value: Given = None) -> None:
        self.options = MaskOptions.of(shadow_value, ignore_value)
        self._readings: dict[tuple[Path, str], MaskReading] = {}

    def _reading_beside(self, mask: Path, image: Path) -> MaskReading:
        # Among the photographs, only the end of its name marks a mask.
        ending = mask.name.removeprefix(image.stem) if mask.parent == image.parent else mask.suffix
        if (mask.parent, ending) not in self._readings:
            files = [
                file for file in sorted(mask.parent.iterdir()) if file.name.endswith(ending) and file.name[0] != "."
            ]
            self._readings[mask.parent, ending] = read_set(files, self.options)
        return self._readings[mask.parent, ending]

    def transform(self, results: dict) -> dict:
        if results.get("is_shadow_free"):
            levels = np.zeros(results["ori_shape"], np.uint8)
            return results | {"gt_levels": levels, "gt_seg_map": levels.copy(), "seg_fields": ["gt_seg_map"]}
        if not (path := results.get("mask_file") or results.get("seg_map_path")):
            return results
        if "mask_reading" in results and self.options != MaskOptions():
            raise UserError("Give shadow_value and ignore_value to the data set, not to LoadShadowMask.")
        reading = results.get("mask_reading") or self._reading_beside(Path(path), Path(results["img_path"]))
        levels, ignored = fit_to_image(reading.read(path), path, results["img_path"], results["ori_shape"])
        labels, left_out = (levels > CUT).view(np.uint8), results.get("ignore_index", IGNORED)
        if ignored is not None:
            labels[ignored], results["gt_ignored"] = left_out, ignored
        if results.get("valid") is not None:
            labels[~results["valid"]] = left_out
        results.update(gt_levels=levels, gt_seg_map=labels, seg_fields=["gt_seg_map"])
        return results


@TRANSFORMS.register_module()
class PillowResize(BaseTransform):
    """Resizes with Pillow's anti-aliased filters.

    Args:
        size: One number, or height and width. The default is the model's `input_size`. `ShadowRunner` fills that in;
            without one, this step leaves its work to the model's `ShadowDataPreProcessor`.
        mask_interpolation: How to resize the mask, which is then cut at a half. None leaves it whole, for testing.
        interpolation: Pillow's filter for the image.
    """

    def __init__(
        self, size: Size | None = None, interpolation: str = "bicubic", mask_interpolation: str | None = None
    ) -> None:
        self.shape = None if size is None else as_shape(size)
        self.resizing = Resizing(interpolation, mask_interpolation)

    def transform(self, results: dict) -> dict:
        if self.shape is None:
            return results | {"img_shape": self.resizing}
        if "gt_seg_map" in results:
            results["gt_seg_map"] = self.resizing.labels(results["gt_seg_map"], self.shape)
        return results | {"img": self.resizing.image(results["img"], self.shape), "img_shape": self.shape}


class _Sample(SegDataSample):
    def pin_memory(self) -> "_Sample":
        """torch's loader calls it. The mask then goes to the GPU without a wait."""
        if "gt_sem_seg" in self:
            self.gt_sem_seg.data = self.gt_sem_seg.data.pin_memory()
        return self


@TRANSFORMS.register_module()
class PackShadowInputs(BaseTransform):
    """Ends a pipeline.

    Args:
        originals: Also pack the photograph and the 8-bit mask, for the CRF, the metric and the pictures.
            Training needs neither.
    """

    META = ("img_path", "seg_map_path", "name", "dataset", "subset", "ori_shape", "img_shape", "flip", "flip_direction")
    ORIGINALS = ("gt_levels", "gt_ignored", "valid")

    def __init__(self, originals: bool = True) -> None:
        self.originals = originals

    def transform(self, results: dict) -> dict:
        sample = (SegDataSample if self.originals else _Sample)(
            metainfo={key: results[key] for key in self.META if key in results}
        )
        if "gt_seg_map" in results:
            sample.gt_sem_seg = PixelData(data=torch.from_numpy(results["gt_seg_map"].astype(np.int64)[None]))
        if self.originals:
            # Arrays, so that they stay on the CPU.
            sample.ori_rgb = swap_red_and_blue(results.get("ori_img", results["img"]))
            sample.set_data({key: results[key] for key in self.ORIGINALS if results.get(key) is not None})
        return {"inputs": torch.from_numpy(results["img"].transpose(2, 0, 1).copy()), "data_samples": sample}
