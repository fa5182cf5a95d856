"""Equation 7: a weighted sum of the layers' scores."""

from collections.abc import Sequence

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.layers import resize_to


@MODELS.register_module()
class FreeLayerWeights(nn.Module):
    """The paper's ω: free weights for each of the maps.

    Args:
        names: Its owner fills this in.
        layers: Its owner fills this in.
    """

    def __init__(self, names: Sequence[str], layers: int) -> None:
        super().__init__()
        self.weights = nn.ParameterDict({f"{name}_map": torch.full((layers,), 1 / layers) for name in names})

    def forward(self, name: str) -> Tensor:
        return self.weights[f"{name}_map"]


@MODELS.register_module()
class SoftmaxLayerWeights(nn.Module):
    """The released code's ω: one softmax for all the maps.

    Args:
        names: Its owner fills this in.
        layers: Its owner fills this in.
    """

    def __init__(self, names: Sequence[str], layers: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(layers))

    def forward(self, name: str) -> Tensor:
        return self.logits.softmax(0)


def fuse_layers(scores: Sequence[Tensor], weights: Tensor) -> Tensor:
    """For B×h×w scores. A CNN's levels differ in size, and meet at the largest."""
    size = max(score.shape[1:] for score in scores)
    return sum(weight * resize_to(score[:, None], size) for weight, score in zip(weights, scores))
