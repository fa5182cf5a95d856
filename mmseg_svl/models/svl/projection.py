"""Equations 2 and 3: W_t, W_c and W_p, which bring text, CLS tokens and patches into one space."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Linear
from mmseg_svl.utils.errors import UserError

_BLOCKS = 8


def products_and_lengths(projected: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
    """Of B×N×D patches with B×D×K references. Dividing the few products costs far less than normalising each patch."""
    return projected @ references, torch.linalg.vector_norm(projected, dim=-1, keepdim=True, dtype=torch.float32)


@MODELS.register_module()
class SharedProjection(nn.Module):
    """The paper's W: one linear map for all layers.

    Args:
        in_channels: Its owner fills this in.
        width: Its owner fills this in.
    """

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

    def without_projecting(self, layers: Sequence[Tensor], references: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """`products_and_lengths` at little over half the cost: |Wx|² is xᵀ(WᵀW)x, and that matrix is symmetric."""
        weight, step = self.linear.weight, -(-self.linear.in_features // _BLOCKS)
        starts = range(0, self.linear.in_features, step)
        # The rows of each block, from the diagonal on. What lies beside it counts for its mirror image too.
        rows = [weight[:, at : at + step].T @ weight[:, at:] for at in starts]
        rows = [torch.cat([row[:, :step], 2 * row[:, step:]], dim=1) for row in rows]

        def length(x: Tensor) -> Tensor:
            parts = ((x[:, at:] @ row.T * x[:, at : at + step]).sum(1) for at, row in zip(starts, rows))
            return sum(parts, start=x.new_zeros(())).clamp(min=1e-12).sqrt()

        return [(x @ (weight.T @ y), length(x.flatten(0, 1)).view(len(x), -1, 1)) for x, y in zip(layers, references)]


@MODELS.register_module()
class PerLayerProjection(nn.Module):
    """The released code's W: a linear map for each layer, then LeakyReLU.

    Args:
        in_channels: Its owner fills this in.
        width: Its owner fills this in.
    """

    def __init__(self, in_channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.linears = nn.ModuleList(Linear(channels, width, bias=False) for channels in in_channels)

    def forward(self, layers: Sequence[Tensor]) -> list[Tensor]:
        return [F.leaky_relu(linear(tokens)) for linear, tokens in zip(self.linears, layers)]
