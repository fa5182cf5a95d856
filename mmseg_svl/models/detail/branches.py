"""The token branch, which finds the shadows, and the pixel branch, which draws their edges."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Linear, Score
from mmseg_svl.models.layers import conv, conv_bn_relu, normed_tokens, resize_to

_POOL = 8


class Mixer(nn.Sequential):
    """Lets a token compare itself with its neighbours."""

    def __init__(self, width: int) -> None:
        spread = conv(width, width, 5, groups=width)
        super().__init__(spread, *conv_bn_relu(width, 2 * width), nn.Dropout2d(0.1), conv(2 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class TokenBranch(nn.Module):
    """The tokens of all layers and each patch's colour, on the grid of the first layer."""

    def __init__(self, in_channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(Linear(channels, width, bias=False) for channels in in_channels)
        self.activate = nn.Sequential(nn.BatchNorm2d(width), nn.GELU(), nn.Dropout2d(0.2))
        self.colour = nn.Sequential(*conv_bn_relu(6, 32, 3), conv(32, width, 3))
        self.mixers = nn.Sequential(Mixer(width), Mixer(width))

    def forward(self, features: Sequence[Tensor], colours: Tensor) -> Tensor:
        grid = features[0].shape[2:]
        levels = (project(normed_tokens(x)).permute(0, 3, 1, 2) for project, x in zip(self.projections, features))
        tokens = self.activate(sum(resize_to(level, grid) for level in levels))
        patch_colours = F.avg_pool2d(resize_to(colours, [_POOL * side for side in grid]), _POOL)
        return self.mixers(tokens + self.colour(patch_colours))


class PixelBranch(nn.Module):
    """A shallow U-Net that takes the tokens in at its bottom."""

    def __init__(self, inputs: int, width: int, token_width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(*conv_bn_relu(inputs, width, 3))
        self.half_size = nn.Sequential(*conv_bn_relu(width, 2 * width, 3, stride=2))
        self.quarter_size = nn.Sequential(*conv_bn_relu(2 * width, 2 * width, 3, stride=2))
        self.tokens = conv(token_width, 2 * width)
        self.up = nn.ModuleList(
            nn.Sequential(*conv_bn_relu(*widths, 3))
            for widths in ((2 * width, 2 * width), (2 * width, width), (width, width // 2))
        )
        self.score = Score(width // 2, bias=True)

    def forward(self, clues: Tensor, tokens: Tensor) -> Tensor:
        fine = self.fine(clues.contiguous(memory_format=torch.channels_last))
        half = self.half_size(fine)
        x = self.tokens(tokens)
        for up, skip in zip(self.up, (self.quarter_size(half), half, fine)):
            x = up(skip + resize_to(x, skip.shape[2:]))
        return self.score(x)
