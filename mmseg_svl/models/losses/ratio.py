"""Scene-level supervision."""

import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class ShadowRatioLoss(nn.Module):
    """SVL's equation 9: (r + δ)^κ · Smooth-L1(σ(s) − r), with r the share of an image that is shadow.

    Args:
        kappa: κ. The higher it is, the more the images with much shadow count.
        delta: δ, by which an image with no shadow still counts.
        loss_weight: A factor on the loss.
    """

    def __init__(self, kappa: float = 0.5, delta: float = 0.05, loss_weight: float = 0.25) -> None:
        super().__init__()
        self.kappa, self.delta, self.loss_weight = kappa, delta, loss_weight

    def forward(self, ratio_logit: Tensor, target: Tensor, ignore_index: int = 255) -> Tensor:
        target = target.flatten(1)
        counted = target != ignore_index
        ratio = (counted & (target > 0)).sum(1) / counted.sum(1).clamp(min=1)
        error = F.smooth_l1_loss(ratio_logit.float().flatten().sigmoid(), ratio, reduction="none")
        return self.loss_weight * ((ratio + self.delta) ** self.kappa * error * counted.any(1)).mean()
