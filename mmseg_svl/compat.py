"""Work-arounds for mmseg, mmcv and mmengine."""

import importlib.util
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from mmengine.registry import Registry
from mmengine.utils.dl_utils import misc

# mmseg imports these from mmcv.ops without a guard, and mmcv-lite has no compiled operators.
_COMPILED_OPS = ("point_sample", "sigmoid_focal_loss", "CrissCrossAttention", "PSAMask")


def _missing_op(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(f"mmcv.ops.{name} is a compiled operator: install the full mmcv in place of mmcv-lite.")

    return refuse


def _import_mmseg() -> None:
    try:
        importlib.import_module("mmseg.utils")
    except ModuleNotFoundError as error:
        if error.name != "mmcv._ext":
            raise
        stand_in = types.ModuleType("mmcv.ops")
        vars(stand_in).update({name: _missing_op(name) for name in _COMPILED_OPS})
        sys.modules["mmcv.ops"] = stand_in
        try:
            importlib.import_module("mmseg.utils")
            importlib.import_module("mmseg.models")
        finally:
            del sys.modules["mmcv.ops"]


def register_image_loader(registry: Registry, loader: type) -> None:
    """Give `loader` every name that mmseg's APIs expect, or write, at step 0 of a test pipeline.

    The inferencer looks for `LoadImageFromFile` and renames it `InferencerLoader`; `inference_model` renames it
    `LoadImageFromNDArray` for good. Both keep `_scope_`, so in our own scope they all get the same reader.
    """
    registry.register_module(["LoadImageFromFile", "LoadImageFromNDArray", "InferencerLoader"], module=loader)


def mend() -> None:
    """Make mmseg importable, and quiet where it has nothing to say."""
    # mmcv_full_available calls pkgutil.find_loader, which Python 3.14 removed. Several modules import it by name.
    misc.pkgutil = types.SimpleNamespace(find_loader=importlib.util.find_spec)
    # DDP compares the strides of a 1×1 kernel's last two axes, which mean nothing.
    warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    # Python 3.14 has another default, and mmengine sets the one that its configs name.
    warnings.filterwarnings("ignore", "Multi-processing start method")
    # Every decode head sets this off, from inside mmseg.
    warnings.filterwarnings("ignore", "``build_loss`` would be deprecated")
    # mmcv-lite has no such layer, and no model here uses it.
    warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
    _import_mmseg()
