"""The stages joined, with their losses, and the two-stream rival of table 5."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmengine.model import ModuleList
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.dark_region.analysis import Branch, LevelMerge
from mmseg_svl.models.dark_region.context import SequentialContext
from mmseg_svl.models.features import pixels_of
from mmseg_svl.models.head import ShadowHead, build_part
from mmseg_svl.models.layers import resize_to
from mmseg_svl.models.losses import WeightedBCELoss
from mmseg_svl.utils.errors import UserError

_DRR = {"type": "DRR"}


class DarkRegionOutput(NamedTuple):
    logits: Tensor
    maps: dict[str, Tensor]  # "dark": the recommender's logit
    scores: Tensor  # the context network's maps
    branches: dict[str, Branch]


class _RecommendingHead(ShadowHead):
    """The recommender and the losses, which both heads share.

    Args:
        recommender: What finds the dark regions.
        loss_region: The local detectors' loss.
    """

    def __init__(
        self, in_channels: Sequence[int], recommender: dict | None, loss_region: dict | None = None, **options: Any
    ) -> None:
        super().__init__(in_channels, **options)
        self.recommender = None if recommender is None else build_part(recommender, "DRR")
        self.loss_whole = WeightedBCELoss()
        self.loss_region = build_part(loss_region, "RegionBCELoss")

    def recommend(self, pixels: Tensor) -> dict[str, Tensor]:
        if self.recommender is None:
            return {}
        return {"dark": self.recommender(pixels.contiguous(memory_format=torch.channels_last))}

    def losses(self, output: DarkRegionOutput, target: Tensor) -> dict[str, Tensor]:
        terms = {
            "loss_final": self.map_loss(output.logits, target),
            "loss_context": self.map_loss(output.scores, target, self.loss_whole),
        }
        if self.recommender is not None and any(True for _ in self.recommender.parameters()):
            terms["loss_recommender"] = self.map_loss(output.maps["dark"], target, self.loss_whole)
        for name, branch in output.branches.items():
            maps, region = (resize_to(x.float(), target.shape[2:]) for x in branch)
            terms[f"loss_{name}"] = self.loss_region(maps, target, region > 0.5, self.ignore_index)
        return terms


@MODELS.register_module()
class DarkRegionHead(_RecommendingHead):
    """Global context first, then a closer look at the dark regions.

    Args:
        in_channels: The channels of the backbone's two to five levels, finest first.
        context: The default is `SequentialContext`.
        recommender: The default is `DRR`. None suits only `ContextOnly`.
        analysis: The default is `DASA`.
        loss_region: The local detectors' loss. The default is `RegionBCELoss`.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        context: dict | None = None,
        recommender: dict | None = _DRR,
        analysis: dict | None = None,
        **options: Any,
    ) -> None:
        super().__init__(in_channels, recommender, **options)
        self.context = build_part(context, "SequentialContext", in_channels=in_channels)
        self.analysis = build_part(analysis, "DASA", levels=len(in_channels) - 1)
        if recommender is None and self.analysis.names:
            raise UserError("Without a recommender there are no dark regions. Set analysis=dict(type='ContextOnly').")
        self.prepare()

    def run(self, features: Sequence[Tensor]) -> DarkRegionOutput:
        pixels = pixels_of(features)
        maps = self.recommend(pixels)
        context = self.context(features, pixels.shape[2:])
        analysis = self.analysis(context, maps["dark"] > 0 if maps else None)
        return DarkRegionOutput(analysis.logits, maps, context.scores, analysis.branches)


@MODELS.register_module()
class TwoStreamHead(_RecommendingHead):
    """Table 5: one context network sees only the dark regions, and another only the rest.

    Each stream has a backbone of its own, so the segmentor's is `dict(type='WithPixels')`.

    Args:
        backbone: The config of each stream's backbone.
        stream_channels: The channels of that backbone's levels.
    """

    def __init__(
        self, backbone: dict, stream_channels: Sequence[int], recommender: dict = _DRR, **options: Any
    ) -> None:
        super().__init__([], recommender, **options)
        self.backbones = ModuleList(MODELS.build(backbone) for _ in range(2))
        self.contexts = nn.ModuleList(SequentialContext(stream_channels) for _ in range(2))
        self.merge = LevelMerge(len(stream_channels) - 1)
        self.prepare(self.recommender, self.contexts, self.merge)

    def run(self, features: Sequence[Tensor]) -> DarkRegionOutput:
        pixels = pixels_of(features)
        maps = self.recommend(pixels)
        dark = maps["dark"] > 0
        inside, outside = (
            context(backbone(pixels * region), pixels.shape[2:]).scores
            for backbone, context, region in zip(self.backbones, self.contexts, (dark, ~dark))
        )
        scores = torch.where(dark, inside, outside)
        return DarkRegionOutput(self.merge(scores), maps, scores, {})
