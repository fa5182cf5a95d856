"""A segmentor from a model folder, which may be a stranger's."""

import warnings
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
from mmseg_svl.store.spec import FROZEN_TYPES, blaming
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError, name_some

# These fetch weights or import other packages as they are built.
_NOT_BY_NAME = ("TIMMBackbone", "VPD", "VPDDepthHead", "SideAdapterCLIPHead", "MaskFormerHead", "Mask2FormerHead")
_FAMILIES = tuple(f"mmseg.models.{name}." for name in ("backbones", "necks", "decode_heads", "losses", "utils"))
_LAYERS = (
    *("BN", "BN2d", "SyncBN", "GN", "LN", "IN", "Conv2d", "Conv2dAdaptivePadding", "DropPath", "Dropout"),
    *("ReLU", "ReLU6", "LeakyReLU", "PReLU", "GELU", "SiLU", "HSwish", "HSigmoid", "Sigmoid", "OHEMPixelSampler"),
)


def _package_of(part: dict) -> str | None:
    """Which package has registered it, if a model may name it."""
    name = str(part.get("type"))
    module = getattr(MODELS.module_dict.get(name), "__module__", "")
    if name in _LAYERS or (module.startswith(_FAMILIES) and name not in _NOT_BY_NAME):
        return "mmseg"
    return None if module.startswith("mmseg.") else module.partition(".")[0] or None


def is_ours(part: dict) -> bool:
    return _package_of(part) == "mmseg_svl"


def foreign_parts(model: dict) -> list[str]:
    """Those that our commands can't build, since they run no code but their own."""
    found = []

    def note(part: dict) -> dict:
        if "type" in part and _package_of(part) not in ("mmseg", "mmseg_svl"):
            found.append(part["type"])
        return part

    edit_parts(model, note)
    return found


def _check_part(part: dict, complete: bool = False) -> dict:
    if "type" in part and _package_of(part) is None:
        raise UserError(f"{part['type']!r} is not a part that a model may use. Import the plugin that registers it")
    if kind := MODELS.module_dict.get(str(part.get("type"))):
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


def _build(config: dict) -> nn.Module:
    # mmseg's parts give advice on training as they are built.
    with DefaultScope.overwrite_default_scope("mmseg"), warnings.catch_warnings(action="ignore"):
        return MODELS.build(ConfigDict(config))


def _check_fit(model: dict, weights: dict[str, Tensor]) -> None:
    """Build the trained parts without memory, so that no size in `model.json` takes more than the weights do."""
    with torch.device("meta"), _RatesOnCPU():
        parts = nn.ModuleDict({key: _build(part) for key, part in model.items() if part["type"] not in FROZEN_TYPES})
    _refuse_misfits(parts.state_dict(), weights)


def build_segmentor(config: dict, weights: dict[str, Tensor] | None) -> ShadowSegmentor:
    """With no weights, it serves only to be measured."""
    head = dict(config["decode_head"])
    threshold = head.pop("threshold", None)  # not every head's constructor takes it
    segmentor = revert_sync_batchnorm(_build(config | {"decode_head": head}))
    segmentor.decode_head.threshold = threshold or segmentor.threshold
    if weights is None:
        return segmentor.eval()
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
    _check_fit(spec.model, weights)
    return build_segmentor(config, weights)
