"""Dark-aware shadow analysis (DASA), and its simpler variants (table 3)."""

from typing import NamedTuple

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.dark_region.context import WIDTH, Context
from mmseg_svl.models.fast_layers import NarrowGroupConv, Score, weigh_channels
from mmseg_svl.models.layers import bn_relu, conv, resize_to


class Branch(NamedTuple):
    maps: Tensor  # a local detector's logits for each level, B×levels×H×W
    region: Tensor  # where they count, B×1×H×W


class Analysis(NamedTuple):
    logits: Tensor
    branches: dict[str, Branch]


class LevelMerge(nn.Conv2d):
    """Starts as the mean of the levels' logits. A random start inverts some, and a short run never undoes that."""

    def __init__(self, levels: int) -> None:
        super().__init__(levels, 1, 1, bias=False)
        nn.init.constant_(self.weight, 1 / levels)


class LocalShadowDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.context = nn.Sequential(
            NarrowGroupConv(2 * WIDTH, WIDTH, 1, groups=WIDTH, merged=WIDTH),
            *bn_relu(WIDTH),
            NarrowGroupConv(WIDTH, WIDTH, 7, groups=8, merged=2),
            *bn_relu(WIDTH),
        )
        self.pixel = conv(2 * WIDTH, WIDTH, groups=WIDTH)
        self.score = Score(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        """The logit at the level's size. Resizing it equals the paper's scoring of the resized features."""
        # The pixel path and the score are both linear, so they are applied as one.
        return self.score(self.context(x)) + weigh_channels(x, self.pixel.weight * self.score.weight.transpose(0, 1))


@MODELS.register_module()
class DASA(nn.Module):
    """A branch of local detectors for each region. The context network's score maps cover all other pixels.

    Args:
        levels: Its owner fills this in.
    """

    names: tuple[str, ...] = ("intersection", "difference")

    def __init__(self, levels: int) -> None:
        super().__init__()
        self.detectors = nn.ModuleDict(
            {name: nn.ModuleList(LocalShadowDetector() for _ in range(levels)) for name in self.names}
        )
        self.merge = nn.ModuleDict({name: LevelMerge(levels) for name in (*self.names, "non_dark")})

    def regions(self, dark: Tensor, shadow: Tensor) -> list[Tensor]:
        """One region for each of `names`, from the recommended regions E and the context network's mask S."""
        return [dark & shadow, dark & ~shadow]

    def forward(self, context: Context, dark: Tensor) -> Analysis:
        size = context.scores.shape[2:]
        inputs = [torch.cat(pair, dim=1) for pair in zip(context.reduced, context.fused)] if self.names else []
        logits = self.merge["non_dark"](context.scores)
        branches = {}
        for name, region in zip(self.names, self.regions(dark, context.scores[:, :1] > 0)):
            maps = torch.cat([resize_to(detect(x), size) for detect, x in zip(self.detectors[name], inputs)], dim=1)
            branches[name] = Branch(maps, region)
            # The regions are disjoint, so this is the paper's sum of masked maps.
            logits = torch.where(region, self.merge[name](maps), logits)
        return Analysis(logits, branches)


@MODELS.register_module()
class ReleasedDASA(DASA):
    """In the released code, the intersection branch takes all of S."""

    def regions(self, dark: Tensor, shadow: Tensor) -> list[Tensor]:
        return [shadow, dark & ~shadow]


@MODELS.register_module()
class SimpleDelving(DASA):
    """One branch, for all of E."""

    names = ("dark",)

    def regions(self, dark: Tensor, shadow: Tensor) -> list[Tensor]:
        return [dark]


@MODELS.register_module()
class DivergenceOnly(DASA):
    """Only the branch for what is dark and not shadow."""

    names = ("difference",)

    def regions(self, dark: Tensor, shadow: Tensor) -> list[Tensor]:
        return [dark & ~shadow]


@MODELS.register_module()
class ContextOnly(DASA):
    """No branch: the score maps cover every pixel."""

    names = ()

    def regions(self, dark: Tensor, shadow: Tensor) -> list[Tensor]:
        return []
