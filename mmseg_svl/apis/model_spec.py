"""`model.json`: a model as plain data, and the checks that make one from a stranger safe to build."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmseg.registry import MODELS

from mmseg_svl.errors import UserError, first_line
from mmseg_svl.imaging.images import resize
from mmseg_svl.imaging.postprocess import PostProcessing

FORMAT_VERSION = 1
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.pth)(?<!\.pt)")
FROZEN_TYPES = ("FrozenViT", "DINOv3")
_MAX_SIDE = 8192

# Of the parts that mmseg and torch register, those whose constructors read no file.
_STOCK_TYPES = (
    *("ResNet", "ResNetV1c", "ResNetV1d", "ResNeXt", "MobileNetV2", "MixVisionTransformer", "SwinTransformer"),
    *("FCNHead", "UPerHead", "PSPHead", "ASPPHead", "SegformerHead", "CrossEntropyLoss", "DiceLoss"),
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


def _refuse_unsafe(part: dict) -> dict:
    if forbidden := [key for key in _FORBIDDEN_KEYS if key in part]:
        raise UserError(f"a model may not use {forbidden[0]!r}")
    if "type" in part and part["type"] not in _STOCK_TYPES:
        registered = MODELS.module_dict.get(part["type"])
        if registered is None or registered.__module__.startswith("mmseg."):
            raise UserError(f"{part['type']!r} is not a part that a model may use. Import the plugin that registers it")
    if part != _for_prediction(part):
        raise UserError("a model may not name other weights or a text encoder")
    if part.get("type") in FROZEN_TYPES and part.get("name") is not None and not HUB_ID.fullmatch(part["name"]):
        raise UserError(f"the backbone {part['name']!r} is not a Hub id, and a model may not name a path")
    return part


@dataclass(frozen=True)
class Preprocessing:
    size: list[int]  # height, width
    interpolation: str
    mean: list[float]  # of RGB from 0 to 255
    std: list[float]

    def __post_init__(self) -> None:
        sides_fit = len(self.size) == 2 and all(isinstance(side, int) and 0 < side <= _MAX_SIDE for side in self.size)
        numbers = all(isinstance(value, int | float) for value in (*self.mean, *self.std))
        if not (sides_fit and numbers and len(self.mean) == len(self.std) == 3):
            raise UserError(f"size is two whole numbers up to {_MAX_SIDE}, and mean and std are three numbers each")

    def resize(self, rgb: np.ndarray) -> np.ndarray:
        return resize(rgb, (self.size[0], self.size[1]), self.interpolation)


@dataclass(frozen=True)
class ModelSpec:
    model: dict  # the configs of backbone, decode_head and perhaps neck
    preprocessing: Preprocessing
    postprocessing: PostProcessing
    threshold: float = 0.5
    backbone: dict | None = None  # a frozen backbone's name and fingerprint
    runtime: str = "torch"  # or "int8"

    @staticmethod
    def from_config(config: Config) -> "ModelSpec":
        model = config.model
        dataset = config.test_dataloader.dataset
        pipeline = dataset.get("datasets", [dataset])[0].pipeline
        steps = [step for step in pipeline if step.type not in ("LoadShadowMask", "PackShadowInputs")][1:]
        normalise = model.get("data_preprocessor", {})
        if model.type != "ShadowSegmentor" or [s.type for s in steps] != ["PillowResize"] or not normalise.bgr_to_rgb:
            raise UserError("A model folder needs a ShadowSegmentor on RGB, whose test pipeline only has PillowResize.")
        parts = {key: model[key] for key in ("backbone", "neck", "decode_head") if model.get(key)}
        parts = edit_parts(parts, _for_prediction)
        size = [steps[0].size] * 2 if isinstance(steps[0].size, int) else list(steps[0].size)
        interpolation = steps[0].get("interpolation", "bicubic")
        return ModelSpec(
            model=parts,
            preprocessing=Preprocessing(size, interpolation, list(normalise.mean), list(normalise.std)),
            postprocessing=PostProcessing.of(model.get("test_cfg")),
            threshold=parts["decode_head"].pop("threshold", None) or 0.5,
        )

    @staticmethod
    def parse(text: bytes, source: Path) -> "ModelSpec":
        try:
            data = json.loads(text)
            version = data.pop("format_version")
            if version > FORMAT_VERSION:
                raise UserError(f"it has format {version}, and this release reads {FORMAT_VERSION}. Upgrade mmseg_svl")
            edit_parts(data, _refuse_unsafe)
            if not {"backbone", "decode_head"} <= data["model"].keys() <= {"backbone", "neck", "decode_head"}:
                raise UserError("a model has a backbone, a decode_head and perhaps a neck")
            data["preprocessing"] = Preprocessing(**data["preprocessing"])
            data["postprocessing"] = PostProcessing(**data["postprocessing"])
            return ModelSpec(**data)
        except UserError as error:
            raise UserError(f"{source} is refused: {str(error).rstrip('.')}.") from error
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise UserError(
                f"{source} doesn't describe a model ({type(error).__name__}: {first_line(error)})."
            ) from error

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
