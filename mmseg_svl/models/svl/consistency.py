"""Equations 4 to 6: how well the text, the CLS tokens and the patches agree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.head import build_part
from mmseg_svl.models.svl.fusion import fuse_layers
from mmseg_svl.models.svl.projection import SharedProjection, products_and_lengths
from mmseg_svl.utils.errors import UserError

_EPS = 1e-6


class Scores(NamedTuple):
    maps: dict[str, Tensor]  # B×1×h×w logits
    ratio_logit: Tensor | None  # B


def _unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors.float(), dim=-1, eps=_EPS)


@MODELS.register_module()
class SVLConsistency(BaseModule):
    """Scores each patch against its image's CLS token (`global`) and against the text (`local`).

    Args:
        text: The semantic reference. It is built only if the local map or the ratio needs it.
        maps: Which of the two maps to compute.
        width: The width of the common space. The default is that of the last layer.
        projection: Builds W_c, W_p and W_t. The default is `SharedProjection`.
        layer_weights: The default is `FreeLayerWeights`.
        in_channels: Its owner fills this in.
        with_ratio: Its owner fills this in.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        with_ratio: bool,
        text: dict | None = None,
        maps: Sequence[str] = ("global", "local"),
        width: int | None = None,
        projection: dict | None = None,
        layer_weights: dict | None = None,
    ) -> None:
        super().__init__()
        if not maps or not set(maps) <= {"global", "local"}:
            raise UserError(f"maps holds 'global', 'local' or both, not {maps!r}.")
        self.maps, width = tuple(maps), width or in_channels[-1]
        scores = [*maps, "ratio"] if with_ratio else list(maps)

        def project(channels: Sequence[int]) -> nn.Module:
            return build_part(projection, "SharedProjection", in_channels=channels, width=width)

        self.patch_projection = project(in_channels)
        self.cls_projection = project(in_channels) if scores != ["local"] else None
        self.text = None
        if scores != ["global"]:
            if text is None:
                raise UserError("The head needs a text reference: consistency=dict(text=dict(...)).")
            self.text = build_part(text, "TextReference")
            self.text_projection = project([self.text.width])
        # α, γ and β. With the keyword "global" as a key, the model could not be exported.
        self.log_scales = nn.ParameterDict({f"{name}_score": torch.tensor(math.log(1 / 0.07)) for name in scores})
        fused = sorted({"global" if name == "ratio" else name for name in scores})
        self.layer_weights = build_part(layer_weights, "FreeLayerWeights", names=fused, layers=len(in_channels))
        self.ratio = nn.Linear(1, 1) if with_ratio else None

    def _scale(self, name: str) -> Tensor:
        return self.log_scales[f"{name}_score"].exp()

    def _patch_scores(self, patches: Sequence[Tensor], references: dict[str, list[Tensor]]) -> dict[str, list[Tensor]]:
        """The cosines of equations 5 and 6: for each map and layer, B×h×w."""
        stacked = [torch.stack([references[name][layer] for name in self.maps], dim=2) for layer in range(len(patches))]
        # bfloat16 is too coarse for the shorter way, and a backbone that learns would make it the longer one.
        is_plain = (
            self.training and patches[0].is_cpu and not (torch.is_autocast_enabled("cpu") or patches[0].requires_grad)
        )
        if is_plain and type(self.patch_projection) is SharedProjection:
            parts = self.patch_projection.without_projecting([x.flatten(1, 2) for x in patches], stacked)
        else:
            parts = [products_and_lengths(x.flatten(1, 2), y) for x, y in zip(self.patch_projection(patches), stacked)]
        cosines = [
            (dot / length.clamp(min=_EPS)).unflatten(1, x.shape[1:3]) for (dot, length), x in zip(parts, patches)
        ]
        return {name: [layer[..., index] for layer in cosines] for index, name in enumerate(self.maps)}

    def _scene_score(self, cls: list[Tensor], text: Tensor) -> Tensor:
        """Equation 4, fused with the global map's weights: B×1."""
        scores = self._scale("ratio") * (torch.stack(cls, dim=1) * text).sum(2)
        return (scores * self.layer_weights("global")).sum(1, keepdim=True)

    def forward(self, patches: Sequence[Tensor], cls: Sequence[Tensor]) -> Scores:
        """`patches` holds B×h×w×D and `cls` B×D, for each layer."""
        references = {}
        if self.text is not None:
            text = _unit(self.text_projection([self.text()[None]])[0])
            references["local"] = [text.expand(cls[0].shape[0], -1)] * len(cls)
        if self.cls_projection is not None:
            references["global"] = [_unit(token) for token in self.cls_projection(cls)]
        scores = self._patch_scores(patches, references)
        maps = {name: self._scale(name) * fuse_layers(scores[name], self.layer_weights(name)) for name in self.maps}
        if self.ratio is None:
            return Scores(maps, None)
        return Scores(maps, self.ratio(self._scene_score(references["global"], text))[:, 0])
