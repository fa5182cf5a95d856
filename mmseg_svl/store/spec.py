"""`model.json`: a model as plain data, and the checks that make one from a stranger safe to read."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from mmseg_svl.imaging.postprocess import PostProcessing
from mmseg_svl.imaging.preprocess import Preprocessing
from mmseg_svl.store.schema import check_arguments
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError, first_line

FORMAT_VERSION = 1
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.pth)(?<!\.pt)")
FROZEN_TYPES = ("FrozenViT", "DINOv3")
PARTS = ("backbone", "neck", "decode_head")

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
    if isinstance(part.get("class_weight"), str):  # mmseg would unpickle that file
        del part["class_weight"]
    if part.get("type") == "FiveLevelCNN":
        part["weights"] = None
    if isinstance(part.get("text"), dict) and part["text"].get("type", "TextReference") == "TextReference":
        part["text"] = {key: value for key, value in part["text"].items() if key not in ("library", "name")}
    return part


def _with_tuples(part: dict) -> Any:
    return tuple(part["tuple"]) if part.keys() == {"tuple"} and isinstance(part["tuple"], list) else part


def _as_json(node: Any) -> Any:
    """Some of mmseg's parts insist on a tuple, and others on a list."""
    if isinstance(node, dict):
        return {key: _as_json(value) for key, value in node.items()}
    if not isinstance(node, list | tuple):
        return node
    return {"tuple": list(map(_as_json, node))} if isinstance(node, tuple) else list(map(_as_json, node))


def _refuse_unsafe(part: dict) -> dict:
    if forbidden := [key for key in _FORBIDDEN_KEYS if key in part]:
        raise UserError(f"a model may not use {forbidden[0]!r}")
    if part != for_prediction(part):
        raise UserError("a model may not name other weights or a text encoder")
    if part.get("type") in FROZEN_TYPES and part.get("name") is not None and not HUB_ID.fullmatch(str(part["name"])):
        raise UserError(f"the backbone {part['name']!r} is not a Hub id, and a model may not name a path")
    return part


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold < 1:
        raise UserError(f"The threshold lies between 0 and 1, and can't be {threshold}.")


def _check_model(model: dict) -> None:
    if not {"backbone", "decode_head"} <= model.keys() <= set(PARTS):
        raise UserError("a model has a backbone, a decode_head and perhaps a neck")
    for key, part in model.items():
        if not isinstance(part, dict) or "type" not in part:
            raise UserError(f"its {key} has no type")


@dataclass(frozen=True)
class ModelSpec:
    model: dict  # the configs of backbone, decode_head and perhaps neck
    preprocessing: Preprocessing
    postprocessing: PostProcessing
    threshold: float = 0.5
    backbone: dict[str, str | None] | None = None  # a frozen backbone's name, fingerprint and revision
    runtime: Literal["torch", "onnx", "int8", "thin"] = "torch"

    def __post_init__(self) -> None:
        check_threshold(self.threshold)

    @staticmethod
    def parse(text: bytes, source: Path) -> "ModelSpec":
        try:
            data = json.loads(text, object_hook=_with_tuples)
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
        """Without the settings for mmseg's pipelines, where they are unused."""
        data = asdict(self) | {"model": _as_json(self.model)}
        for key, always in {"preprocessing": 4, "postprocessing": 3}.items():
            for field in fields(getattr(self, key))[always:]:
                if data[key][field.name] == field.default:
                    del data[key][field.name]
        return json.dumps({"format_version": FORMAT_VERSION} | data, indent=1) + "\n"

    def segmentor_config(self) -> dict:
        given = self.preprocessing
        preprocessor = {"type": "ShadowDataPreProcessor", "input_size": given.size, "size_divisor": 1}
        if padding := given.padding:
            preprocessor["test_cfg"] = {"size": padding} if len(padding) == 2 else {"size_divisor": padding[0]}
        return self.model | {
            "type": "ShadowSegmentor",
            "data_preprocessor": preprocessor | {"mean": given.mean, "std": given.std, "bgr_to_rgb": not given.bgr},
            "decode_head": self.model["decode_head"] | {"threshold": self.threshold},
            "test_cfg": asdict(self.postprocessing),
        }
