"""From the two maps and a shallow layer's patches to the mask."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Score
from mmseg_svl.models.layers import normed_tokens

SKIP_CHANNELS = 16


class GatedSkip(nn.Module):
    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(in_channels, SKIP_CHANNELS, 1, bias=False)
        self.gate = nn.Conv2d(SKIP_CHANNELS, SKIP_CHANNELS, 1)

    def forward(self, level: Tensor) -> Tensor:
        skip = self.project(normed_tokens(level).permute(0, 3, 1, 2))
        return skip * self.gate(skip).sigmoid()


def decoder(in_channels: int, stages: Sequence[int]) -> nn.Sequential:
    def unit(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.GELU()]

    layers = unit(in_channels, stages[0])
    for inputs, outputs in zip([stages[0], *stages], stages):
        layers += [nn.Upsample(scale_factor=2, mode="bilinear"), *unit(inputs, outputs), *unit(outputs, outputs)]
    return nn.Sequential(*layers, Score(stages[-1], bias=True))
