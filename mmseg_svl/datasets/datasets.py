"""Shadow data sets, read as their makers ship them."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log
from mmseg.registry import DATASETS

from mmseg_svl.datasets.image_lists import read_image_list
from mmseg_svl.imaging.decoding import upright_shape
from mmseg_svl.imaging.drawing import SHADOW_COLOUR
from mmseg_svl.imaging.folders import list_images, mask_names
from mmseg_svl.imaging.images import parse_bands
from mmseg_svl.imaging.mask_sets import Given, Labels, MaskOptions, read_set
from mmseg_svl.imaging.masks import IGNORED, check_fit, shape_of_mask
from mmseg_svl.imaging.pairing import Pair, pair_folders
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.storage import remembered


def data_folder() -> Path:
    return Path(os.environ.get("MMSEG_SVL_DATA") or "data").expanduser()


def _warn(message: str) -> None:
    print_log(message, "current", logging.WARNING)


def _with_our_readers(step: dict) -> dict:
    """mmseg's readers would take a 0/255 mask's shadow for pixels to ignore, and cut a sensor's values to 8 bits."""
    if step.get("type") == "LoadAnnotations":
        if step.get("reduce_zero_label"):
            _warn("reduce_zero_label is not applied: a shadow data set's label 0 is its background.")
        return {"type": "LoadShadowMask"}
    return step | {"_scope_": "mmseg_svl"} if step == {"type": "LoadImageFromFile"} else step


def _resized_masks(pairs: list[Pair]) -> list[str]:
    """Masks of another size than their images. Read from the headers, so that a misfit stops a run at its start."""
    resized = []
    for pair in pairs:
        image_shape, mask_shape = upright_shape(pair.image), shape_of_mask(pair.mask)
        check_fit(mask_shape, image_shape, pair.mask, pair.image)
        if mask_shape != image_shape:
            resized.append(str(pair.mask))
    return resized


# Not mmseg's BaseSegDataset, which refuses class names other than its own.
@DATASETS.register_module()
class ShadowDataset(BaseDataset):
    """Any two folder trees, paired by stem.

    Args:
        images: The folder of photographs, under `data_root`.
        masks: The folder of masks or of LabelMe or YOLO files, a COCO file, or None for unlabelled photographs.
        data_root: A relative one lies in `$MMSEG_SVL_DATA`, or else in `data`.
        name: The set's name in results.
        shadow_value: Which of the masks' values is shadow, where the set is ambiguous. A list names several.
        ignore_value: Which is left out of losses and scores.
        ignore_index: As in mmseg, the label of those pixels. Unless it is 255, it is also the default `ignore_value`.
        bands: Which of a raster's bands are red, green and blue, counted from 1.
        label: The class that is shadow in a labelling tool's files. The default is "shadow".
        warn_of_resizing: Name the masks that have another size than their images.
        pipeline: The transforms, as in mmseg.
    """

    METAINFO = {"classes": ("non-shadow", "shadow"), "palette": [[0, 0, 0], list(SHADOW_COLOUR)]}

    def __init__(
        self,
        images: str,
        masks: str | None = None,
        data_root: str = "",
        name: str = "",
        warn_of_resizing: bool = True,
        shadow_value: Given = None,
        ignore_value: Given = None,
        bands: str | Sequence[int] | None = None,
        ignore_index: int = IGNORED,
        pipeline: Sequence[Any] = (),
        label: Labels = None,
        **options: Any,
    ) -> None:
        self.root = data_folder() / Path(data_root).expanduser()
        self.images, self.masks, self.name = images, masks, name or self.root.name
        if not 1 < ignore_index <= IGNORED:
            raise UserError(f"ignore_index is a label from 2 to 255, not {ignore_index}. See also ignore_value.")
        self.warn_of_resizing, self.ignore_index = warn_of_resizing, ignore_index
        ignore_value = ignore_index if ignore_value is None and ignore_index != IGNORED else ignore_value
        self.mask_options, self.bands = MaskOptions.of(shadow_value, ignore_value, label), parse_bands(bands)
        if not (self.root / images).exists():
            raise UserError(f"{self.root / images} does not exist. Put the data there, or set MMSEG_SVL_DATA.")
        super().__init__(pipeline=edit_parts(pipeline, _with_our_readers), **options)

    def pairs(self) -> list[Pair]:
        return pair_folders(self.root / self.images, self.root / str(self.masks), self.mask_options.labels)

    def subset_of(self, pair: Pair) -> str | None:
        return None

    def named_images(self) -> dict[str, Path]:
        files = list_images(self.root / self.images)
        if not files:
            raise UserError(f"{self.root / self.images} holds no images.")
        names = mask_names([file.relative_to(self.root / self.images) for file in files])
        return {name.removesuffix(".png"): file for name, file in zip(names, files)}

    def load_data_list(self) -> list[dict]:
        if self.masks is None:
            return [{"img_path": str(file), "name": x, "bands": self.bands} for x, file in self.named_images().items()]
        pairs = self.pairs()
        reading = read_set([pair.mask for pair in pairs], self.mask_options)
        print_log(f"In the masks of {self.root / self.masks}, {reading.describe()}.", "current")
        both = (file for pair in pairs for file in (pair.image, pair.mask))
        if (resized := remembered("resized", both, lambda: _resized_masks(pairs))) and self.warn_of_resizing:
            _warn(f"These masks are resized to their images: {name_some(resized)}.")
        return [
            {"img_path": str(pair.image), "seg_map_path": os.fspath(pair.mask), "mask_file": pair.mask}
            | {"name": pair.name}
            | {"dataset": self.name, "subset": self.subset_of(pair), "mask_reading": reading, "bands": self.bands}
            | {"ignore_index": self.ignore_index}
            for pair in pairs
        ]


class Split(NamedTuple):
    images: str
    masks: str
    pairs: int | None = None  # the official number of pairs


class _PublishedDataset(ShadowDataset):
    """A data set in the layout that its makers ship.

    Args:
        split: Which of the official splits to read.
    """

    NAME: str
    SPLITS: dict[str, Split]

    def __init__(self, split: str = "test", data_root: str | None = None, **options: Any) -> None:
        if split not in self.SPLITS:
            raise UserError(f"{self.NAME} has no split {split!r}, only {', '.join(self.SPLITS)}.")
        self.split = self.SPLITS[split]
        root = self.NAME if data_root is None else data_root
        super().__init__(self.split.images, self.split.masks, root, self.NAME, **options)

    def load_data_list(self) -> list[dict]:
        items = super().load_data_list()
        if self.split.pairs not in (None, len(items)):
            _warn(f"{self.root / self.images} has {len(items)} pairs; the official split has {self.split.pairs}.")
        return items


@DATASETS.register_module()
class SBUDataset(_PublishedDataset):
    """SBU, as its makers ship it. `split` is "train" or "test"."""

    NAME = "SBU"
    SPLITS = {
        "train": Split("SBUTrain4KRecoveredSmall/ShadowImages", "SBUTrain4KRecoveredSmall/ShadowMasks", 4089),
        "test": Split("SBU-Test/ShadowImages", "SBU-Test/ShadowMasks", 638),
    }


@DATASETS.register_module()
class SBURefineDataset(_PublishedDataset):
    """SBU with its corrected masks."""

    NAME = "SBU-Refine"
    SPLITS = SBUDataset.SPLITS | {"test": Split("SBUTestNew/ShadowImages", "SBUTestNew/ShadowMasks", 638)}


@DATASETS.register_module()
class ISTDDataset(_PublishedDataset):
    """ISTD's photographs and masks, without its shadow-free pictures."""

    NAME = "ISTD"
    SPLITS = {
        "train": Split("train/train_A", "train/train_B", 1330),
        "test": Split("test/test_A", "test/test_B", 540),
    }


@DATASETS.register_module()
class UCFDataset(_PublishedDataset):
    """UCF's test set."""

    NAME = "UCF"
    SPLITS = {"test": Split("InputImages", "GroundTruth", 110)}


@DATASETS.register_module()
class CUHKShadowDataset(_PublishedDataset):
    """CUHK-Shadow, whose splits are lists of "image mask" lines. `subsets` keeps only some of its five.

    Args:
        subsets: Any of ADE, KITTI, MAP, USR and WEB.
    """

    NAME = "CUHK-Shadow"
    SPLITS = {split: Split(f"{split}.txt", f"{split}.txt") for split in ("train", "val", "test")}
    SUBSETS = ("ADE", "KITTI", "MAP", "USR", "WEB")

    def __init__(self, subsets: Sequence[str] | None = None, **options: Any) -> None:
        self.subsets = [subsets] if isinstance(subsets, str) else subsets
        if self.subsets is not None and not set(self.subsets) <= set(self.SUBSETS):
            raise UserError(f"The subsets of CUHK-Shadow are {', '.join(self.SUBSETS)}, not {subsets}.")
        super().__init__(**options)

    def subset_of(self, pair: Pair) -> str | None:
        # The folders have names such as "shadow_ADE".
        words = re.findall("[A-Z]+", pair.name.upper())
        return next((word for word in words if word in self.SUBSETS), None)

    def pairs(self) -> list[Pair]:
        listing = self.root / self.images
        pairs = [pair for pair in read_image_list(listing) if not self.subsets or self.subset_of(pair) in self.subsets]
        if twice := [name for name, count in Counter(pair.name for pair in pairs).items() if count > 1]:
            raise UserError(f"{listing} names these images more than once: {name_some(twice)}.")
        if not pairs:
            raise UserError(f"{listing} names no images" + (f" of {self.subsets}." if self.subsets else "."))
        return pairs
