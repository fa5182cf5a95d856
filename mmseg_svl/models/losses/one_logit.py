"""mmseg's losses under a head with one logit. Most take a channel for each class, so ours would be class 0's."""

from typing import Any

import torch
from mmseg.models.losses import DiceLoss
from mmseg.models.losses.lovasz_loss import lovasz_hinge
from mmseg.structures import OHEMPixelSampler
from torch import Tensor, nn

_SURELY_NOT = -30.0  # a logit


def _two_classes(logit: Tensor) -> Tensor:
    """The softmax of these two is the sigmoid of ours."""
    return torch.cat([torch.zeros_like(logit), logit], dim=1)


class _ForOneLogit(nn.Module):
    def __init__(self, loss: nn.Module) -> None:
        super().__init__()
        self.loss, self.loss_name = loss, loss.loss_name

    def _one_map(self, logit: Tensor, target: Tensor, ignore_index: int, **options: Any) -> Tensor:
        loss = self.loss
        if isinstance(loss, DiceLoss):
            # It expands only a target of another shape, ignores no pixel, and leaves a lone softmax channel raw.
            counted = (target != ignore_index)[:, None]
            logit = logit.where(counted, _SURELY_NOT)
            return loss(logit if loss.activate and loss.use_sigmoid else logit.sigmoid(), target[:, None] * counted)
        takes_one_logit = getattr(loss, "use_sigmoid", False) or getattr(loss, "cls_criterion", None) is lovasz_hinge
        return loss(logit if takes_one_logit else _two_classes(logit), target, ignore_index=ignore_index, **options)

    def forward(self, logits: Tensor, target: Tensor, ignore_index: int = 255, **options: Any) -> Tensor:
        """The sum over the maps in B×K×H×W."""
        total: Tensor = sum(self._one_map(logit, target, ignore_index, **options) for logit in logits.split(1, dim=1))
        if options.get("reduction_override") != "none":
            return total
        # A sampler ranks pixels by this. A loss of overlap has no value for a single pixel.
        return total.view_as(target) if total.numel() == target.numel() else logits.new_zeros(target.shape)


class _SamplerForOneLogit:
    def __init__(self, sampler: OHEMPixelSampler) -> None:
        self.sampler = sampler

    def sample(self, logit: Tensor, target: Tensor) -> Tensor:
        """With a threshold it takes a softmax. Without one it asks the head's losses."""
        return self.sampler.sample(logit if self.sampler.thresh is None else _two_classes(logit), target)


def _adapted(loss: nn.Module) -> nn.Module:
    if isinstance(loss, nn.ModuleList):
        return nn.ModuleList(map(_adapted, loss))
    return _ForOneLogit(loss) if type(loss).__module__.startswith("mmseg.") else loss


def fit_to_one_logit(head: nn.Module) -> None:
    """Adapt those of a head's losses and its sampler that are mmseg's own."""
    head.loss_decode = _adapted(head.loss_decode)
    if isinstance(head.sampler, OHEMPixelSampler):
        head.sampler = _SamplerForOneLogit(head.sampler)
