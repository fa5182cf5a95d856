"""The colour clues, and the two branches joined."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_svl.models.detail.branches import PixelBranch, TokenBranch
from mmseg_svl.models.fast_layers import Score
from mmseg_svl.models.features import pixels_of, unnormalise
from mmseg_svl.models.head import Prediction, ShadowHead
from mmseg_svl.models.layers import resize_to

_BLACK = 0.03  # keeps the logarithm of sensor noise from dominating


def _log_colours(pixels: Tensor) -> Tensor:
    """Log RGB, then the same without its mean. A shadow scales the light, which here is a shift."""
    log_rgb = (unnormalise(pixels.float()).clamp(min=0) + _BLACK).log()
    return torch.cat([log_rgb, log_rgb - log_rgb.mean((2, 3), keepdim=True)], dim=1)


def _against_mean_of(log_rgb: Tensor, region: Tensor) -> Tensor:
    return log_rgb - (log_rgb * region).sum((2, 3), keepdim=True) / (region.sum((2, 3), keepdim=True) + 1)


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
        self.prepare()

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
