"""A segmentor from a model folder, which may be a stranger's."""

from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.store.folder import SPEC, WEIGHTS, ModelFolder
from mmseg_svl.store.schema import check_arguments
from mmseg_svl.store.spec import FROZEN_TYPES, PARTS, blaming
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError, name_some

# Of the parts that mmseg and torch register, those whose constructors read no file.
_STOCK_TYPES = (
    *("ResNet", "ResNetV1c", "ResNetV1d", "ResNeXt", "MobileNetV2", "MixVisionTransformer", "SwinTransformer"),
    *("FCNHead", "UPerHead", "PSPHead", "ASPPHead", "SegformerHead", "CrossEntropyLoss", "DiceLoss"),
    *("FocalLoss", "LovaszLoss", "TverskyLoss"),
    *("BN", "SyncBN", "GN", "LN", "ReLU", "GELU"),
)


def _check_part(part: dict, complete: bool = False) -> dict:
    kind = MODELS.module_dict.get(str(part.get("type")))
    if "type" in part and part["type"] not in _STOCK_TYPES and (kind is None or kind.__module__.startswith("mmseg.")):
        raise UserError(f"{part['type']!r} is not a part that a model may use. Import the plugin that registers it")
    if kind:
        arguments = {key: value for key, value in part.items() if key != "type"}
        # A local backbone's name is filled in later.
        check_arguments(kind, arguments | ({"name": ""} if part["type"] in FROZEN_TYPES else {}), complete)
    return part


def check_parts(model: dict) -> None:
    for part in model.values():
        edit_parts(_check_part(part, complete=True), _check_part)


class _RatesOnCPU(TorchFunctionMode):
    """mmseg's transformers read their dropout rates from a `linspace`, which on the meta device holds no numbers."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), options: dict | None = None) -> Any:
        return function(*args, **(options or {}) | ({"device": "cpu"} if function is torch.linspace else {}))


def _refuse_misfits(own: dict[str, Tensor], weights: dict[str, Tensor]) -> None:
    shapes, stored = ({k: v.shape for k, v in x.items() if "num_batches_tracked" not in k} for x in (own, weights))
    if misfits := sorted(key for key in shapes if shapes[key] != stored.get(key)):
        raise UserError(f"The weights don't fit the model: they lack or reshape {name_some(misfits, 3)}.")


def _check_fit(config: dict, weights: dict[str, Tensor]) -> None:
    """Build the trained parts without memory, so that no size in `model.json` takes more than the weights do."""
    trained = [key for key in PARTS if key in config and config[key]["type"] not in FROZEN_TYPES]
    with DefaultScope.overwrite_default_scope("mmseg"), torch.device("meta"), _RatesOnCPU():
        parts = nn.ModuleDict({key: MODELS.build(ConfigDict(config[key])) for key in trained})
    _refuse_misfits(parts.state_dict(), weights)


def build_segmentor(config: dict, weights: dict[str, Tensor]) -> ShadowSegmentor:
    with DefaultScope.overwrite_default_scope("mmseg"):
        segmentor = revert_sync_batchnorm(MODELS.build(ConfigDict(config)))
    weights = {key: value for key, value in weights.items() if "auxiliary_head." not in key}
    _refuse_misfits(own := segmentor.state_dict(), weights)
    if extra := sorted(weights.keys() - own.keys()):
        raise UserError(f"The weights don't fit the model, which has no {name_some(extra, 3)}.")
    segmentor.load_state_dict(weights)
    return segmentor.eval()


def load_segmentor(folder: ModelFolder) -> ShadowSegmentor:
    spec = folder.spec()
    with blaming(folder.path / SPEC):
        check_parts(spec.model)
    try:
        config, weights = folder.segmentor_config(), load_file(folder.file(WEIGHTS))
    except SafetensorError as error:
        raise UserError(f"{folder.path / WEIGHTS} is damaged, or not a safetensors file ({error}).") from error
    _check_fit(config, weights)
    return build_segmentor(config, weights)
