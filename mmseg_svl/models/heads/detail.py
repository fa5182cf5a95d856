"""The project's own head: a frozen ViT says what is shadow, and the pixels say where it ends."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Linear, Score
from mmseg_svl.models.features import pixels_of, unnormalise
from mmseg_svl.models.heads.base import Prediction, ShadowHead
from mmseg_svl.models.layers import conv, conv_bn_relu, normed_tokens, resize_to

_BLACK = 0.03  # keeps the logarithm of sensor noise from dominating
_POOL = 8


def _log_colours(pixels: Tensor) -> Tensor:
    """Log RGB, then the same without its mean. A shadow scales the light, which here is a shift."""
    log_rgb = (unnormalise(pixels.float()).clamp(min=0) + _BLACK).log()
    return torch.cat([log_rgb, log_rgb - log_rgb.mean((2, 3), keepdim=True)], dim=1)


def _against_mean_of(log_rgb: Tensor, region: Tensor) -> Tensor:
    return log_rgb - (log_rgb * region).sum((2, 3), keepdim=True) / (region.sum((2, 3), keepdim=True) + 1)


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


@MODELS.register_module()
class SVLDetailHead(ShadowHead):
    """A coarse map from the tokens, and a correction from the pixels.

    The pixel branch sees how far each pixel lies from the mean colours of the coarse map's shadow and light.

    Args:
        width: The channels of the token branch.
        pixel_width: The channels of the pixel branch's finest level.
        pixel_scale: The size of that level and of the output, as a share of the input's.
        coarse_weight: The weight of the coarse map's loss.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        width: int = 64,
        pixel_width: int = 16,
        pixel_scale: float = 0.75,
        coarse_weight: float = 0.5,
        **options: Any,
    ) -> None:
        super().__init__(in_channels, **options)
        self.pixel_scale, self.coarse_weight = pixel_scale, coarse_weight
        self.token_branch = TokenBranch(in_channels, width)
        self.coarse = Score(width, bias=True)
        self.pixel_branch = PixelBranch(13, pixel_width, width)
        self.to(memory_format=torch.channels_last)

    def run(self, features: Sequence[Tensor]) -> Prediction:
        pixels = pixels_of(features)
        size = [max(1, round(side * self.pixel_scale)) for side in pixels.shape[2:]]
        colours = _log_colours(resize_to(pixels, size))
        tokens = self.token_branch(features, colours)
        coarse = self.coarse(tokens).float()
        enlarged = resize_to(coarse, size)
        shadow, log_rgb = enlarged.detach().sigmoid(), colours[:, :3]
        clues = [colours, _against_mean_of(log_rgb, shadow), _against_mean_of(log_rgb, 1 - shadow), shadow]
        return Prediction(enlarged + self.pixel_branch(torch.cat(clues, dim=1), tokens), {"coarse": coarse})

    def losses(self, output: Prediction, target: Tensor) -> dict[str, Tensor]:
        return {
            "loss_final": self.map_loss(output.logits, target),
            "loss_coarse": self.coarse_weight * self.map_loss(output.maps["coarse"], target),
        }
