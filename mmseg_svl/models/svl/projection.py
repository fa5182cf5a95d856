"""Equations 2 and 3: W_t, W_c and W_p, which bring text, CLS tokens and patches into one space."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Linear
from mmseg_svl.utils.errors import UserError


@MODELS.register_module()
class SharedProjection(nn.Module):
    """The paper's W: one linear map for all layers."""

    def __init__(self, in_channels: Sequence[int], width: int) -> None:
        super().__init__()
        if len(set(in_channels)) > 1:
            raise UserError(
                f"Layers of {list(in_channels)} channels can't share a projection. "
                "Set consistency=dict(projection=dict(type='PerLayerProjection'), ...) in the head."
            )
        self.linear = Linear(in_channels[0], width, bias=False)

    def forward(self, layers: Sequence[Tensor]) -> list[Tensor]:
        return [self.linear(tokens) for tokens in layers]


@MODELS.register_module()
class PerLayerProjection(nn.Module):
    """The released code's W: a linear map for each layer, then LeakyReLU."""

    def __init__(self, in_channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.linears = nn.ModuleList(Linear(channels, width, bias=False) for channels in in_channels)

    def forward(self, layers: Sequence[Tensor]) -> list[Tensor]:
        return [F.leaky_relu(linear(tokens)) for linear, tokens in zip(self.linears, layers)]
