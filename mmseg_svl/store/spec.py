"""`model.json`: a model as plain data, and the checks that make one from a stranger safe to read."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mmseg_svl.imaging.images import resize
from mmseg_svl.imaging.postprocess import PostProcessing
from mmseg_svl.store.schema import check_arguments
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError, first_line

FORMAT_VERSION = 1
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.pth)(?<!\.pt)")
FROZEN_TYPES = ("FrozenViT", "DINOv3")
PARTS = ("backbone", "neck", "decode_head")
_MAX_SIDE = 4096

# These switch registries, import, read other files, or would let random weights through.
_FORBIDDEN_KEYS = ("_scope_", "_base_", "custom_imports", "init_cfg", "pretrained", "allow_partial", "compile")


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{file} is refused: {str(error).rstrip('.')}.") from error


def for_prediction(part: dict) -> dict:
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
    if part != for_prediction(part):
        raise UserError("a model may not name other weights or a text encoder")
    if part.get("type") in FROZEN_TYPES and part.get("name") is not None and not HUB_ID.fullmatch(str(part["name"])):
        raise UserError(f"the backbone {part['name']!r} is not a Hub id, and a model may not name a path")
    return part


def _check_model(model: dict) -> None:
    if not {"backbone", "decode_head"} <= model.keys() <= set(PARTS):
        raise UserError("a model has a backbone, a decode_head and perhaps a neck")
    for key, part in model.items():
        if not isinstance(part, dict) or "type" not in part:
            raise UserError(f"its {key} has no type")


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
    def parse(text: bytes, source: Path) -> "ModelSpec":
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{source} is not JSON: {first_line(error)}") from error
        with blaming(source):
            return ModelSpec._of(data)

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
        sizes = {"input_size": self.preprocessing.size, "size_divisor": 1}
        return self.model | {
            "type": "ShadowSegmentor",
            "data_preprocessor": {"type": "ShadowDataPreProcessor"} | sizes | normalise,
            "decode_head": self.model["decode_head"] | {"threshold": self.threshold},
            "test_cfg": asdict(self.postprocessing),
        }
