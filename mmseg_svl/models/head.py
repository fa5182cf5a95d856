"""What every shadow head has in common."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_svl.models.features import Features, select_levels
from mmseg_svl.models.layers import replace_norms, resize_to
from mmseg_svl.models.loading import StrictLoading
from mmseg_svl.models.losses.one_logit import fit_to_one_logit
from mmseg_svl.utils.errors import UserError


class Prediction(NamedTuple):
    logits: Tensor  # B×1×H×W
    maps: dict[str, Tensor]  # B×1×h×w logits that explain it, such as SVL's two maps or the dark regions


class ShadowHead(StrictLoading, BaseDecodeHead):
    """A decode head with one logit. A subclass writes `run` and `losses`.

    Args:
        in_channels: The channels of each of the backbone's maps.
        in_index: Which of the backbone's maps those are. The default is all of them.
        loss_decode: The loss of the final map, or a list to sum. The default is `WeightedBCELoss`.
        threshold: The probability above which a pixel is shadow.
        sampler: Chooses the pixels that `loss_decode` counts, as `OHEMPixelSampler` does.
        norm_cfg: In place of batch norm. A group norm gets as many of its groups as divide a layer's channels.
        allow_partial: Accept a checkpoint with missing, extra or reshaped weights.
        ignore_index: The label of pixels that no loss counts.
        num_classes: Fixed. mmseg's configs may state it.
        out_channels: Likewise.
        align_corners: Likewise.
        init_cfg: As in mmseg.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        in_index: Sequence[int] | None = None,
        loss_decode: dict | list[dict] | None = None,
        threshold: float = 0.5,
        ignore_index: int = 255,
        allow_partial: bool = False,
        num_classes: int = 2,
        out_channels: int = 1,
        align_corners: bool = False,
        sampler: dict | None = None,
        norm_cfg: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        if (num_classes, out_channels, align_corners) != (2, 1, False) or not 0 < threshold < 1:
            fixed = "num_classes=2, out_channels=1, align_corners=False"
            raise UserError(f"{type(self).__name__} takes only {fixed}, and a threshold between 0 and 1.")
        super().__init__(
            in_channels=list(in_channels),
            in_index=list(in_index or range(len(in_channels))),
            input_transform="multiple_select",
            channels=1,
            num_classes=2,
            out_channels=1,
            threshold=threshold,
            dropout_ratio=0,
            loss_decode=loss_decode or {"type": "WeightedBCELoss"},
            ignore_index=ignore_index,
            sampler=sampler,
            norm_cfg=norm_cfg,
            init_cfg=init_cfg,
        )
        del self.conv_seg  # DDP refuses parameters that get no gradient
        fit_to_one_logit(self)
        self.takes_all, self.allow_partial = in_index is None, allow_partial

    def prepare(self, *parts: torch.nn.Module | None) -> None:
        """Give the parts, or else the whole head, the norms of `norm_cfg` and the faster memory layout."""
        for part in filter(None, parts or [self]):
            if self.norm_cfg:
                replace_norms(part, self.norm_cfg)
            part.to(memory_format=torch.channels_last)

    @staticmethod
    def with_pixels(maps: Sequence[Tensor], pixels: Tensor) -> Features:
        """The segmentor calls it, so that the image gets past any backbone and neck."""
        return maps if isinstance(maps, Features) else Features.of(maps, pixels)

    def run(self, features: Sequence[Tensor]) -> Any:
        """The head's output: a named tuple with at least the fields of `Prediction`."""
        raise NotImplementedError

    def losses(self, output: Any, target: Tensor) -> dict[str, Tensor]:
        """The loss terms for what `run` returned. `target` is B×1×H×W, of 0, 1 and `ignore_index`."""
        raise NotImplementedError

    def explain(self, features: Sequence[Tensor]) -> Any:
        """`run`, once the features are known to fit."""
        features = features if self.takes_all else select_levels(features, self.in_index)
        channels = [level.shape[1] for level in features]
        if channels != self.in_channels:
            raise UserError(
                f"The backbone gives {channels} channels, but the head's in_channels is {self.in_channels}."
            )
        return self.run(features)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.explain(inputs).logits

    def loss(self, inputs: Sequence[Tensor], batch_data_samples: list, train_cfg: object = None) -> dict[str, Tensor]:
        target = self._stack_batch_gt(batch_data_samples)
        target = target.masked_fill(target > 1, self.ignore_index)  # padding and the data set may have their own
        return self.losses(self.explain(inputs), target)

    def map_loss(self, logits: Tensor, target: Tensor, loss: torch.nn.Module | None = None) -> Tensor:
        """The loss of maps of any size, at the mask's size."""
        logits, options = resize_to(logits.float(), target.shape[2:]), {"ignore_index": self.ignore_index}
        if loss is None and self.sampler is not None:
            options["weight"] = self.sampler.sample(logits, target)
        loss = self.loss_decode if loss is None else loss
        terms = loss if isinstance(loss, torch.nn.ModuleList) else [loss]
        return sum(term(logits, target[:, 0], **options) for term in terms)


def build_part(config: dict | None, default_type: str, **arguments: Any) -> Any:
    """Build a swappable part, with the arguments that its owner knows best."""
    return MODELS.build({"type": default_type, **(config or {})}, default_args=arguments)
