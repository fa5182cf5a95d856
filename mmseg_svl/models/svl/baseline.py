"""What the two maps are measured against."""

from collections.abc import Sequence

from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.svl.consistency import Scores
from mmseg_svl.models.svl.fusion import FreeLayerWeights, fuse_layers
from mmseg_svl.utils.errors import UserError


@MODELS.register_module()
class LinearScore(nn.Module):
    """Table 2's visual baseline: a learned linear score of the same patches, with no CLS token and no text.

    Args:
        in_channels: Its owner fills this in.
        with_ratio: Its owner fills this in.
    """

    maps = ("visual",)

    def __init__(self, in_channels: Sequence[int], with_ratio: bool) -> None:
        super().__init__()
        if with_ratio:
            raise UserError("LinearScore has no scene score. Set loss_ratio=None in the head.")
        self.scores = nn.ModuleList(nn.Linear(channels, 1) for channels in in_channels)
        self.layer_weights = FreeLayerWeights(self.maps, len(in_channels))

    def forward(self, patches: Sequence[Tensor], cls: Sequence[Tensor]) -> Scores:
        scores = [score(tokens)[..., 0] for score, tokens in zip(self.scores, patches)]
        return Scores({"visual": fuse_layers(scores, self.layer_weights("visual"))}, None)
