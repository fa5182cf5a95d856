"""What a config says of prediction, as the plain data of a model folder."""

from typing import Any

from mmengine.config import Config

from mmseg_svl.engine.configs import sized_loaders
from mmseg_svl.imaging.input_size import as_shape
from mmseg_svl.imaging.postprocess import PostProcessing
from mmseg_svl.imaging.preprocess import Preprocessing
from mmseg_svl.models.building import is_ours
from mmseg_svl.store.spec import PARTS, ModelSpec, for_prediction
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError

_LEAVE_THE_PIXELS = ("LoadImageFromFile", "LoadAnnotations", "LoadShadowMask", "PackSegInputs", "PackShadowInputs")
_UNRESIZED = {"size": [2048, 2048], "interpolation": "bicubic", "fit": "shrink"}  # the limit bounds the memory


def _resizing(step: dict) -> dict[str, Any] | None:
    match step:
        case {"type": "PillowResize", "size": size}:
            return {"size": list(as_shape(size)), "interpolation": step.get("interpolation", "bicubic")}
        case {"type": "Resize", "scale": scale} if scale:
            return {
                "size": list(as_shape(scale))[::-1],
                "interpolation": step.get("interpolation", "bilinear"),
                "library": "pillow" if step.get("backend") == "pillow" else "opencv",
                "fit": "keep_ratio" if step.get("keep_ratio") else "stretch",
            }
    return None


def _preprocessing(config: Config) -> Preprocessing:
    loaders = sized_loaders(config)
    if not (loader := loaders.test_dataloader or loaders.val_dataloader):
        raise UserError("A model folder prepares images as the test pipeline does, and this config has none.")
    pipeline = loader.dataset.get("datasets", [loader.dataset])[0].pipeline
    steps = [step for step in pipeline if step.type not in _LEAVE_THE_PIXELS]
    multiple = steps.pop().get("size_divisor", 32) if steps and steps[-1].type == "ResizeToMultiple" else 1
    given = config.model.get("data_preprocessor") or {}
    if len(steps) > 1 or not (resizing := _resizing(steps[0]) if steps else _UNRESIZED):
        names = " and then ".join(step.type for step in steps)
        raise UserError(f"A model folder can't do {names}. It takes one PillowResize, or one Resize to a scale.")
    padded = given.get("test_cfg") or {}
    padding = padded.get("size") or (padded.get("size_divisor") and [padded["size_divisor"]])
    if padding and given.get("pad_val"):
        raise UserError("A model folder pads only with a pad_val of 0.")
    return Preprocessing(
        **resizing,
        mean=list(given.get("mean") or [0, 0, 0]),
        std=list(given.get("std") or [1, 1, 1]),
        multiple=multiple,
        padding=list(padding) if padding else None,
        bgr=not (given.get("bgr_to_rgb") or given.get("rgb_to_bgr")),
    )


def _plain(part: dict) -> dict:
    """Our own parts take a list for any tuple."""
    return {key: list(x) if isinstance(x, tuple) and is_ours(part) else x for key, x in for_prediction(part).items()}


def spec_of(config: Config) -> ModelSpec:
    model = config.model
    if model.type not in ("ShadowSegmentor", "EncoderDecoder"):
        raise UserError(f"A model folder holds a ShadowSegmentor or an EncoderDecoder, not a {model.type}.")
    parts, test_cfg = edit_parts({key: model[key] for key in PARTS if model.get(key)}, _plain), model.get("test_cfg")
    if model.type == "EncoderDecoder":
        used = {key: value for key, value in (test_cfg or {}).items() if key in ("mode", "crop_size", "stride")}
        test_cfg = used | {"interpolation": "logits"}
    threshold = parts["decode_head"].pop("threshold", None) or 0.5
    return ModelSpec(parts, _preprocessing(config), PostProcessing.of(test_cfg), threshold)
