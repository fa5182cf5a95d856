"""Letting a ViT's last blocks learn, in full or through low-rank adapters."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class _LowRank(nn.Module):
    """LoRA, on the weight itself: timm's attention reads its layers' weights, and never calls them."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, layer.in_features) / layer.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + (self.up @ self.down).to(weight.dtype)


def _tune(block: nn.Module, rank: int) -> nn.ParameterDict:
    if rank:
        for layer in [module for module in block.modules() if isinstance(module, nn.Linear)]:
            parametrize.register_parametrization(layer, "weight", _LowRank(layer, rank))
    else:
        block.requires_grad_()
    named = ((name.replace(".parametrizations.weight.0", ""), x) for name, x in block.named_parameters())
    return nn.ParameterDict({name.replace(".", "_"): x for name, x in named if x.requires_grad})


def tune_blocks(blocks: Sequence[nn.Module], count: int, rank: int) -> nn.ModuleDict:
    """What the last `count` blocks train, under each block's number. These are the blocks' own parameters."""
    return nn.ModuleDict({str(index): _tune(blocks[index], rank) for index in range(len(blocks) - count, len(blocks))})


def merge_adapters(model: nn.Module) -> None:
    """Add each adapter to its weight, so that predicting costs no more than without it."""
    for layer in [module for module in model.modules() if parametrize.is_parametrized(module, "weight")]:
        parametrize.remove_parametrizations(layer, "weight")
