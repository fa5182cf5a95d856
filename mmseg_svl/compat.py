"""Work-arounds for mmseg, mmcv and mmengine."""

import importlib.util
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from mmengine.registry import Registry
from mmengine.structures import PixelData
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


def _focal_loss(
    self: Any,
    pred: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    avg_factor: float | None = None,
    reduction_override: str | None = None,
    ignore_index: int = 255,
    **_: Any,
) -> torch.Tensor:
    """mmseg's own `forward` needs a compiled operator on a GPU, and mixes up its shapes on a CPU."""
    from mmseg.models.losses.focal_loss import py_sigmoid_focal_loss

    scores, counted = pred.movedim(1, -1), None
    if target.shape == pred.shape:
        target = target.movedim(1, -1)
    else:
        counted = (target != ignore_index).reshape(-1, 1)
        target = F.one_hot(target.masked_fill(target == ignore_index, 0), max(2, pred.shape[1]))[..., -pred.shape[1] :]
    reduction, settings = reduction_override or self.reduction, (self.gamma, self.alpha, self.class_weight, counted)
    rows = scores.flatten(0, -2), target.flatten(0, -2), None, None if weight is None else weight.reshape(-1, 1)
    loss = self.loss_weight * py_sigmoid_focal_loss(*rows, *settings, reduction, avg_factor)
    return loss.view(scores.shape).movedim(-1, 1) if reduction == "none" else loss


def _mend_models() -> None:
    from mmseg.models import EncoderDecoder, SegTTAModel
    from mmseg.models.losses import FocalLoss

    merge_logits, extract_maps = SegTTAModel.merge_preds, EncoderDecoder.extract_feat

    def merge_preds(self: Any, data_samples_list: list) -> list:
        """One channel already holds probabilities. A second sigmoid would make every pixel foreground."""
        if len(data_samples_list[0][0].seg_logits.data) > 1:
            return merge_logits(self, data_samples_list)
        for first, *others in data_samples_list:
            mean = torch.stack([view.seg_logits.data for view in (first, *others)]).mean(0)
            cut = 0.5 if "head_maps" in first else self.module.decode_head.threshold  # ShadowSegmentor has applied it
            first.seg_logits, first.pred_sem_seg = PixelData(data=mean), PixelData(data=(mean > cut).long())
        return [views[0] for views in data_samples_list]

    def extract_feat(self: Any, inputs: torch.Tensor) -> Any:
        """mmseg gives a head no way to see the image. Only a head that asks for it notices this."""
        maps = extract_maps(self, inputs)
        return self.decode_head.with_pixels(maps, inputs) if hasattr(self.decode_head, "with_pixels") else maps

    FocalLoss.forward, SegTTAModel.merge_preds, EncoderDecoder.extract_feat = _focal_loss, merge_preds, extract_feat


def mend() -> None:
    """Make mmseg importable, right with one logit, and quiet where it has nothing to say."""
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
    _mend_models()
