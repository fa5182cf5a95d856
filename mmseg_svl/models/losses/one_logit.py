"""mmseg's losses under a head with one logit. Most take a channel for each class, so ours would be class 0's."""

from typing import Any

import torch
from mmseg.models.losses import DiceLoss
from mmseg.models.losses.lovasz_loss import lovasz_hinge
from torch import Tensor, nn

_SURELY_NOT = -30.0  # a logit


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
            activates = loss.activate and loss.use_sigmoid
            return loss(logit if activates else logit.sigmoid(), target[:, None] * counted, **options)
        takes_one_logit = getattr(loss, "use_sigmoid", False) or getattr(loss, "cls_criterion", None) is lovasz_hinge
        if not takes_one_logit:  # the softmax of these two is the sigmoid of ours
            logit = torch.cat([torch.zeros_like(logit), logit], dim=1)
        return loss(logit, target, ignore_index=ignore_index, **options)

    def forward(self, logits: Tensor, target: Tensor, ignore_index: int = 255, **options: Any) -> Tensor:
        """The sum over the maps in B×K×H×W."""
        return sum(self._one_map(logit, target, ignore_index, **options) for logit in logits.split(1, dim=1))


def for_one_logit(loss: nn.Module) -> nn.Module:
    """A head's `loss_decode`, which may be a list, with those that are mmseg's own adapted."""
    if isinstance(loss, nn.ModuleList):
        return nn.ModuleList(map(for_one_logit, loss))
    return _ForOneLogit(loss) if type(loss).__module__.startswith("mmseg.") else loss
