"""Class-balanced cross-entropy, on the whole image or inside a region.

Logits are B×K×H×W, and the K maps' losses are summed. Pixels are counted over the device's batch.
"""

import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn


def _classes(target: Tensor, ignore_index: int) -> tuple[Tensor, Tensor]:
    """Where the shadow and the other pixels are, as B×1×H×W floats."""
    target = target.reshape(len(target), 1, *target.shape[-2:])
    counted = target != ignore_index
    return (counted & (target > 0)).float(), (counted & (target == 0)).float()


def _ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """A ratio of pixel counts. Where the denominator is 0, no pixel takes the weight, so any finite value serves."""
    return numerator / denominator.clamp(min=1)


def _cross_entropy(logits: Tensor, shadow: Tensor, weights: Tensor, reduction: str) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits.float(), shadow.expand_as(logits), weights, reduction=reduction)


@MODELS.register_module()
class WeightedBCELoss(nn.Module):
    """SVL's equation 8, and the dark-region paper's 1 and 2: each class weighs the other's share of the pixels.

    Args:
        shadow_weight: A further factor on the shadow pixels.
        shadow_share: A fixed share in place of the batch's. With the batch's, a batch without shadow teaches nothing.
        loss_weight: A factor on the loss.
        loss_name: Its name in a stock head's log.
    """

    def __init__(
        self,
        shadow_weight: float = 1.0,
        shadow_share: float | None = None,
        loss_weight: float = 1.0,
        loss_name: str = "loss_bce",
    ) -> None:
        super().__init__()
        self.shadow_weight, self.shadow_share = shadow_weight, shadow_share
        self.loss_weight, self.loss_name = loss_weight, loss_name

    def forward(
        self,
        logits: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        ignore_index: int = 255,
        reduction_override: str | None = None,
    ) -> Tensor:
        shadow, other = _classes(target, ignore_index)
        pixels = shadow.sum() + other.sum()
        share = _ratio(shadow.sum(), pixels) if self.shadow_share is None else self.shadow_share
        weights = shadow * ((1 - share) * self.shadow_weight) + other * share
        if weight is not None:
            weights = weights * weight.reshape(weights.shape)
        if reduction_override == "none":  # for a sampler
            return self.loss_weight * _cross_entropy(logits, shadow, weights, "none").sum(1)
        return self.loss_weight * _ratio(_cross_entropy(logits, shadow, weights, "sum"), pixels)


@MODELS.register_module()
class RegionBCELoss(nn.Module):
    """The dark-region paper's equation 1 inside a region, averaged over all pixels. An empty region gives 0."""

    def class_weights(self, p: Tensor, n: Tensor, all_p: Tensor, all_n: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 3 and 4, from the shadow (p) and other (n) pixels of the region and of the batch."""
        return _ratio(n, p + n) + _ratio(all_n, all_p + all_n), _ratio(p, p + n) + _ratio(all_p, all_p + all_n)

    def forward(self, logits: Tensor, target: Tensor, region: Tensor, ignore_index: int = 255) -> Tensor:
        shadow, other = _classes(target, ignore_index)
        shadow_inside, other_inside = shadow * region, other * region
        on_shadow, on_other = self.class_weights(shadow_inside.sum(), other_inside.sum(), shadow.sum(), other.sum())
        weights = shadow_inside * on_shadow + other_inside * on_other
        return _ratio(_cross_entropy(logits, shadow, weights, "sum"), shadow.sum() + other.sum())


@MODELS.register_module()
class ReleasedRegionBCELoss(RegionBCELoss):
    """The weights of the authors' released code."""

    def class_weights(self, p: Tensor, n: Tensor, all_p: Tensor, all_n: Tensor) -> tuple[Tensor, Tensor]:
        on_other = super().class_weights(p, n, all_p, all_n)[1]
        return on_other * (_ratio(n, p) + _ratio(all_n, all_p)), on_other
