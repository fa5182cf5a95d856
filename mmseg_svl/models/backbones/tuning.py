"""Letting a ViT's last blocks learn, in full or through low-rank adapters."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Linear, replace_layers


class _Adapted(Linear):
    """LoRA. Adding it to the output, and not to the weight, spares the weight's gradient: a third of a step."""

    down: Tensor
    up: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + F.linear(F.linear(x, self.down), self.up)


def _add_adapters(block: nn.Module, rank: int) -> None:
    replace_layers(block, lambda x: _Adapted(x.in_features, x.out_features) if isinstance(x, nn.Linear) else None)
    for layer in block.modules():
        if isinstance(layer, _Adapted):
            layer.down = nn.Parameter(torch.randn(rank, layer.in_features) / layer.in_features**0.5)
            layer.up = nn.Parameter(torch.zeros(layer.out_features, rank))
        elif hasattr(layer, "qkv_bias_separate"):
            layer.qkv_bias_separate = True  # or timm's attention reads its layer's weight, and never calls the layer


def _tune(block: nn.Module, rank: int) -> nn.ParameterDict:
    if rank:
        _add_adapters(block, rank)
    else:
        block.requires_grad_()
    return nn.ParameterDict({name.replace(".", "_"): x for name, x in block.named_parameters() if x.requires_grad})


def tune_blocks(blocks: Sequence[nn.Module], count: int, rank: int) -> nn.ModuleDict:
    """What the last `count` blocks train, under each block's number. These are the blocks' own parameters."""
    return nn.ModuleDict({str(index): _tune(blocks[index], rank) for index in range(len(blocks) - count, len(blocks))})


def merge_adapters(model: nn.Module) -> None:
    """Add each adapter to its weight, so that predicting costs no more than without it."""
    for layer in model.modules():
        if isinstance(layer, _Adapted):
            layer.weight.data = layer.weight.data + layer.up.data @ layer.down.data
    replace_layers(model, lambda x: Linear(x.in_features, x.out_features) if isinstance(x, _Adapted) else None)
