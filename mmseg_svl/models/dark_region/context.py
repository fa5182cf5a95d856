"""The dark-region paper's global context network. Lists run from the finest level to the coarsest."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Score
from mmseg_svl.models.layers import conv, conv_bn_relu, resize_to
from mmseg_svl.utils.errors import UserError

WIDTH = 32
_REDUCTION_WIDTHS = (64, 128, 256, 512, 512)


class Context(NamedTuple):
    reduced: list[Tensor]  # DF
    fused: list[Tensor]  # FF, which the coarsest level lacks
    scores: Tensor  # a score map for each FF, B×levels×H×W


class FusionBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *conv_bn_relu(channels, 64), *conv_bn_relu(64, 64, 3), conv(64, channels), nn.BatchNorm2d(channels)
        )
        self.reduce = nn.Sequential(
            *conv_bn_relu(channels, WIDTH),
            *conv_bn_relu(WIDTH, WIDTH, 3, groups=WIDTH),
            conv(WIDTH, WIDTH),
            nn.BatchNorm2d(WIDTH),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.reduce((x + self.residual(x)).relu_())


class ScoreMap(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(*conv_bn_relu(WIDTH, WIDTH), Score(WIDTH))

    def forward(self, fused: Tensor, size: Sequence[int]) -> Tensor:
        first, norm, relu, last = self
        # The paper resizes first. A 1×1 convolution commutes with that, and so does a norm with fixed statistics.
        is_fixed = isinstance(norm, nn.Identity) or (not norm.training and getattr(norm, "track_running_stats", False))
        x = resize_to(norm(first(fused)), size) if is_fixed else norm(resize_to(first(fused), size))
        return last(relu(x))


@MODELS.register_module()
class SequentialContext(nn.Module):
    """Each level is fused with all the fused levels above it.

    Args:
        in_channels: Its owner fills this in.
    """

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        levels = len(in_channels)
        if not 2 <= levels <= len(_REDUCTION_WIDTHS):
            raise UserError(f"The context network takes two to five levels, not {levels}.")
        self.reductions = nn.ModuleList(
            nn.Sequential(*conv_bn_relu(channels, width, 3), *conv_bn_relu(width, WIDTH))
            for channels, width in zip(in_channels, _REDUCTION_WIDTHS[-levels:])
        )
        self.fusions = nn.ModuleList(
            FusionBlock(WIDTH * (1 + len(self.above(range(level + 1, levels), range(level + 1, levels - 1)))))
            for level in range(levels - 1)
        )
        self.scores = nn.ModuleList(ScoreMap() for _ in self.fusions)

    @staticmethod
    def above(reduced: Sequence, fused: Sequence) -> Sequence:
        """Of the coarser levels' DF and FF, those that a level is fused with."""
        return fused or reduced

    def forward(self, features: Sequence[Tensor], size: Sequence[int]) -> Context:
        reduced = [reduction(level) for reduction, level in zip(self.reductions, features)]
        fused: list[Tensor] = []
        for level in reversed(range(len(self.fusions))):
            inputs = [*reversed(self.above(reduced[level + 1 :], fused)), reduced[level]]
            fused.insert(0, self.fusions[level](torch.cat([resize_to(x, inputs[-1].shape[2:]) for x in inputs], 1)))
        return Context(reduced, fused, torch.cat([score(x, size) for score, x in zip(self.scores, fused)], dim=1))


@MODELS.register_module()
class ParallelContext(SequentialContext):
    """Each level is fused with all the reduced levels above it (table 4)."""

    @staticmethod
    def above(reduced: Sequence, fused: Sequence) -> Sequence:
        return reduced
