"""The stages joined, and the objective of equation 10."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_svl.models.features import cls_of
from mmseg_svl.models.head import ShadowHead, build_part
from mmseg_svl.models.layers import normed_tokens, resize_to
from mmseg_svl.models.svl.consistency import Scores
from mmseg_svl.models.svl.decoder import SKIP_CHANNELS, GatedSkip, decoder

_RATIO_LOSS = {"type": "ShadowRatioLoss"}


class SVLOutput(NamedTuple):
    logits: Tensor
    maps: dict[str, Tensor]
    ratio_logit: Tensor | None


@MODELS.register_module()
class SVLHead(ShadowHead):
    """Consistency maps and a shallow skip, decoded to a mask. The first of the backbone's maps is the skip.

    Args:
        consistency: The part that makes the maps. The default type is `SVLConsistency`.
        cls_source: `"token"` for the backbone's CLS tokens, or `"mean"` for a backbone without.
        stages: The decoder's widths. Each stage doubles the size, so four suit a stride of 16.
        loss_ratio: None leaves out the scene score.
        auxiliary_weight: The schedule of the maps' λ. The default is `LinearDecay`, from 1 to 0.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        consistency: dict,
        cls_source: str = "token",
        stages: Sequence[int] = (64, 32, 16, 8),
        loss_ratio: dict | None = _RATIO_LOSS,
        auxiliary_weight: dict | None = None,
        **options: Any,
    ) -> None:
        super().__init__(in_channels, **options)
        self.cls_source = cls_source
        self.loss_ratio = None if loss_ratio is None else build_part(loss_ratio, "ShadowRatioLoss")
        self.auxiliary_weight = build_part(auxiliary_weight, "LinearDecay")
        self.consistency = build_part(
            consistency, "SVLConsistency", in_channels=in_channels[1:], with_ratio=loss_ratio is not None
        )
        self.skip = GatedSkip(in_channels[0])
        self.decoder = decoder(len(self.consistency.maps) + SKIP_CHANNELS, stages)
        self.prepare()

    def run(self, features: Sequence[Tensor]) -> SVLOutput:
        patches = [normed_tokens(level) for level in features[1:]]
        scores: Scores = self.consistency(patches, cls_of(features, self.cls_source)[1:])
        maps = list(scores.maps.values())
        joined = torch.cat([*maps, resize_to(self.skip(features[0]), maps[0].shape[2:])], dim=1)
        logits = self.decoder(joined.contiguous(memory_format=torch.channels_last))
        return SVLOutput(logits, scores.maps, scores.ratio_logit)

    def losses(self, output: SVLOutput, target: Tensor) -> dict[str, Tensor]:
        """Equation 10."""
        weight = self.auxiliary_weight()
        terms = {"loss_final": self.map_loss(output.logits, target)}
        terms |= {f"loss_{name}": weight * self.map_loss(logits, target) for name, logits in output.maps.items()}
        if self.loss_ratio is not None:
            terms["loss_ratio"] = self.loss_ratio(output.ratio_logit, target, self.ignore_index)
        return terms | {"lambda": torch.tensor(weight)}
