"""`model.json`: a model as plain data, and the checks that make one from a stranger safe to build."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from mmengine.config import Config
from mmseg.registry import MODELS

from mmseg_svl.errors import UserError, first_line
from mmseg_svl.imaging.images import resize
from mmseg_svl.imaging.postprocess import PostProcessing
from mmseg_svl.models.heads import ShadowHead
from mmseg_svl.store.schema import check_arguments

FORMAT_VERSION = 1
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.pth)(?<!\.pt)")
FROZEN_TYPES = ("FrozenViT", "DINOv3")
PARTS = ("backbone", "neck", "decode_head")
_MAX_SIDE = 4096
_MMSEG_THRESHOLD = 0.3

# Of the parts that mmseg and torch register, those whose constructors read no file.
_STOCK_TYPES = (
    *("ResNet", "ResNetV1c", "ResNetV1d", "ResNeXt", "MobileNetV2", "MixVisionTransformer", "SwinTransformer"),
    *("FCNHead", "UPerHead", "PSPHead", "ASPPHead", "SegformerHead", "CrossEntropyLoss", "DiceLoss"),
    *("FocalLoss", "LovaszLoss", "TverskyLoss"),
    *("BN", "SyncBN", "GN", "LN", "ReLU", "GELU"),
)
# These switch registries, import, read other files, or would let random weights through.
_FORBIDDEN_KEYS = ("_scope_", "_base_", "custom_imports", "init_cfg", "pretrained", "allow_partial", "compile")


def edit_parts(node: Any, edit: Callable[[dict], dict]) -> Any:
    """A plain copy of a config in which `edit` has seen every dictionary."""
    if isinstance(node, dict):
        return edit({key: edit_parts(value, edit) for key, value in node.items()})
    if isinstance(node, tuple):
        return tuple(edit_parts(item, edit) for item in node)
    return [edit_parts(item, edit) for item in node] if isinstance(node, list) else node


def _for_prediction(part: dict) -> dict:
    """Without what only starts a training run: initial weights and the text encoder."""
    part = {key: value for key, value in part.items() if key not in _FORBIDDEN_KEYS}
    if part.get("type") == "FiveLevelCNN":
        part["weights"] = None
    if isinstance(part.get("text"), dict) and part["text"].get("type", "TextReference") == "TextReference":
        part["text"] = {key: value for key, value in part["text"].items() if key not in ("library", "name")}
    return part


def _default_threshold(head: str) -> float:
    return 0.5 if issubclass(MODELS.get(head) or object, ShadowHead) else _MMSEG_THRESHOLD


def _refuse_unsafe(part: dict) -> dict:
    if forbidden := [key for key in _FORBIDDEN_KEYS if key in part]:
        raise UserError(f"a model may not use {forbidden[0]!r}")
    if "type" in part and part["type"] not in _STOCK_TYPES:
        registered = MODELS.module_dict.get(str(part["type"]))
        if registered is None or registered.__module__.startswith("mmseg."):
            raise UserError(f"{part['type']!r} is not a part that a model may use. Import the plugin that registers it")
    if part != _for_prediction(part):
        raise UserError("a model may not name other weights or a text encoder")
    if part.get("type") in FROZEN_TYPES and part.get("name") is not None and not HUB_ID.fullmatch(str(part["name"])):
        raise UserError(f"the backbone {part['name']!r} is not a Hub id, and a model may not name a path")
    return part


def _check_part(part: dict, complete: bool = False) -> dict:
    if kind := MODELS.module_dict.get(part.get("type")):
        arguments = {key: value for key, value in part.items() if key != "type"}
        # A local backbone's name is filled in later.
        check_arguments(kind, arguments | ({"name": ""} if part["type"] in FROZEN_TYPES else {}), complete)
    return part


def _check_model(model: dict) -> None:
    if not {"backbone", "decode_head"} <= model.keys() <= set(PARTS):
        raise UserError("a model has a backbone, a decode_head and perhaps a neck")
    for key, part in model.items():
        if not isinstance(part, dict) or "type" not in part:
            raise UserError(f"its {key} has no type")
        edit_parts(_check_part(part, complete=True), _check_part)


@dataclass(frozen=True)
class Preprocessing:
    size: list[int]  # height, width
    interpolation: str
    mean: list[float]  # of RGB from 0 to 255
    std: list[float]

    def __post_init__(self) -> None:
        if len(self.size) != 2 or not all(0 < side <= _MAX_SIDE for side in self.size):
            raise UserError(f"The size is two whole numbers up to {_MAX_SIDE}, not {self.size}.")
        if not (len(self.mean) == len(self.std) == 3 and min(self.std) > 0):
            raise UserError("mean and std are three numbers each, and std is positive.")

    def resize(self, rgb: np.ndarray) -> np.ndarray:
        return resize(rgb, (self.size[0], self.size[1]), self.interpolation)


@dataclass(frozen=True)
class ModelSpec:
    model: dict  # the configs of backbone, decode_head and perhaps neck
    preprocessing: Preprocessing
    postprocessing: PostProcessing
    threshold: float = 0.5
    backbone: dict[str, str | None] | None = None  # a frozen backbone's name, fingerprint and revision
    runtime: Literal["torch", "int8"] = "torch"

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise UserError(f"The threshold lies between 0 and 1, and can't be {self.threshold}.")

    @staticmethod
    def from_config(config: Config) -> "ModelSpec":
        model = config.model
        dataset = config.test_dataloader.dataset
        pipeline = dataset.get("datasets", [dataset])[0].pipeline
        steps = [step for step in pipeline if step.type not in ("LoadShadowMask", "PackShadowInputs")][1:]
        normalise = model.get("data_preprocessor", {})
        if model.type != "ShadowSegmentor" or [s.type for s in steps] != ["PillowResize"] or not normalise.bgr_to_rgb:
            raise UserError("A model folder needs a ShadowSegmentor on RGB, whose test pipeline only has PillowResize.")
        parts = {key: model[key] for key in PARTS if model.get(key)}
        parts = edit_parts(parts, _for_prediction)
        size = [steps[0].size] * 2 if isinstance(steps[0].size, int) else list(steps[0].size)
        interpolation = steps[0].get("interpolation", "bicubic")
        return ModelSpec(
            model=parts,
            preprocessing=Preprocessing(size, interpolation, list(normalise.mean), list(normalise.std)),
            postprocessing=PostProcessing.of(model.get("test_cfg")),
            threshold=parts["decode_head"].pop("threshold", None) or _default_threshold(model.decode_head.type),
        )

    @staticmethod
    def parse(text: bytes, source: Path) -> "ModelSpec":
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{source} is not JSON: {first_line(error)}") from error
        try:
            return ModelSpec._of(data)
        except UserError as error:
            raise UserError(f"{source} is refused: {str(error).rstrip('.')}.") from error

    @staticmethod
    def _of(data: Any) -> "ModelSpec":
        if not isinstance(data, dict) or not isinstance(version := data.pop("format_version", None), int):
            raise UserError("it has no format_version, so it doesn't describe a model")
        if version > FORMAT_VERSION:
            raise UserError(f"it has format {version}, and this release reads {FORMAT_VERSION}. Upgrade mmseg_svl")
        edit_parts(data, _refuse_unsafe)
        for key, kind in {"preprocessing": Preprocessing, "postprocessing": PostProcessing}.items():
            check_arguments(kind, data.get(key))
            data[key] = kind(**data[key])
        check_arguments(ModelSpec, data)
        _check_model(data["model"])
        return ModelSpec(**data)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION} | asdict(self), indent=1) + "\n"

    def segmentor_config(self) -> dict:
        normalise = {"mean": self.preprocessing.mean, "std": self.preprocessing.std, "bgr_to_rgb": True}
        return self.model | {
            "type": "ShadowSegmentor",
            "data_preprocessor": {"type": "SegDataPreProcessor", "size_divisor": 1} | normalise,
            "decode_head": self.model["decode_head"] | {"threshold": self.threshold},
            "test_cfg": asdict(self.postprocessing),
        }
