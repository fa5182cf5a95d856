"""SVL's vision–semantic consistency (equations 2 to 7), and the parts that its variants swap in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.errors import UserError
from mmseg_svl.models.fast_layers import Linear
from mmseg_svl.models.heads.base import build_part
from mmseg_svl.models.layers import resize_to

_EPS = 1e-6


class Scores(NamedTuple):
    maps: dict[str, Tensor]  # B×1×h×w logits
    ratio_logit: Tensor | None  # B


@MODELS.register_module()
class SharedProjection(nn.Module):
    """The paper's W: one linear map for all layers."""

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


@MODELS.register_module()
class PerLayerProjection(nn.Module):
    """The released code's W: a linear map for each layer, then LeakyReLU."""

    def __init__(self, in_channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.linears = nn.ModuleList(Linear(channels, width, bias=False) for channels in in_channels)

    def forward(self, layers: Sequence[Tensor]) -> list[Tensor]:
        return [F.leaky_relu(linear(tokens)) for linear, tokens in zip(self.linears, layers)]


@MODELS.register_module()
class FreeLayerWeights(nn.Module):
    """The paper's ω: free weights for each of the maps."""

    def __init__(self, names: Sequence[str], layers: int) -> None:
        super().__init__()
        self.weights = nn.ParameterDict({f"{name}_map": torch.full((layers,), 1 / layers) for name in names})

    def forward(self, name: str) -> Tensor:
        return self.weights[f"{name}_map"]


@MODELS.register_module()
class SoftmaxLayerWeights(nn.Module):
    """The released code's ω: one softmax for all the maps."""

    def __init__(self, names: Sequence[str], layers: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(layers))

    def forward(self, name: str) -> Tensor:
        return self.logits.softmax(0)


def _fuse_layers(scores: Sequence[Tensor], weights: Tensor) -> Tensor:
    """Equation 7, for B×h×w scores. A CNN's levels differ in size, and meet at the largest."""
    size = max(score.shape[1:] for score in scores)
    return sum(weight * resize_to(score[:, None], size) for weight, score in zip(weights, scores))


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

    def forward(self, patches: Sequence[Tensor], cls: Sequence[Tensor]) -> Scores:
        """`patches` holds B×h×w×D and `cls` B×D, for each layer."""
        references = {}
        if self.text is not None:
            text = _unit(self.text_projection([self.text()[None]])[0])  # equation 2
            references["local"] = [text.expand(len(cls[0]), -1)] * len(cls)
        if self.cls_projection is not None:
            references["global"] = [_unit(token) for token in self.cls_projection(cls)]  # equation 3

        cosines = []
        for layer, projected in enumerate(self.patch_projection(patches)):  # equation 3
            # Dividing the few scores by the length costs far less than normalising every patch.
            products = projected.flatten(1, 2) @ torch.stack([references[name][layer] for name in self.maps], dim=2)
            length = torch.linalg.vector_norm(projected, dim=-1, keepdim=True, dtype=torch.float32).clamp(min=_EPS)
            cosines.append(products.unflatten(1, projected.shape[1:3]) / length)
        maps = {  # equations 5 and 6
            name: self._scale(name) * _fuse_layers([c[..., i] for c in cosines], self.layer_weights(name))
            for i, name in enumerate(self.maps)
        }
        if self.ratio is None:
            return Scores(maps, None)
        scene = self._scale("ratio") * (torch.stack(references["global"], dim=1) * text).sum(2)  # equation 4
        return Scores(maps, self.ratio((scene * self.layer_weights("global")).sum(1, keepdim=True))[:, 0])


@MODELS.register_module()
class LinearScore(nn.Module):
    """Table 2's visual baseline: a learned linear score of the same patches, with no CLS token and no text."""

    maps = ("visual",)

    def __init__(self, in_channels: Sequence[int], with_ratio: bool) -> None:
        super().__init__()
        if with_ratio:
            raise UserError("LinearScore has no scene score. Set loss_ratio=None in the head.")
        self.scores = nn.ModuleList(nn.Linear(channels, 1) for channels in in_channels)
        self.layer_weights = FreeLayerWeights(self.maps, len(in_channels))

    def forward(self, patches: Sequence[Tensor], cls: Sequence[Tensor]) -> Scores:
        scores = [score(tokens)[..., 0] for score, tokens in zip(self.scores, patches)]
        return Scores({"visual": _fuse_layers(scores, self.layer_weights("visual"))}, None)
