"""Trainable backbones."""

import os

import timm
import torch
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_svl.models.fast_layers import faster, replace_layers
from mmseg_svl.models.features import Features
from mmseg_svl.models.layers import replace_norms
from mmseg_svl.models.loading import StrictLoading
from mmseg_svl.store.hub import download_folder, fetching
from mmseg_svl.utils.errors import UserError


@MODELS.register_module()
class FiveLevelCNN(StrictLoading):
    """A timm ResNet or ResNeXt: the stem before max pooling, then the four stages.

    Args:
        name: The architecture and the tag of its weights, such as `resnext101_32x8d.tv_in1k`.
        weights: `"hub"` for that tag's weights, a local file, or None to start from random ones.
            They are read when training starts. A checkpoint holds the whole backbone.
        norm_eval: Keep the pretrained batch-norm statistics, which suits small batches.
        norm_cfg: `BN` or `SyncBN`, which both take the pretrained statistics.
        allow_partial: Accept a checkpoint with missing, extra or reshaped weights.
    """

    def __init__(
        self,
        name: str,
        weights: str | None = "hub",
        norm_eval: bool = False,
        allow_partial: bool = False,
        norm_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        if name.split(".")[0] not in timm.list_models(module="resnet"):
            raise UserError(f"{name!r} is not one of timm's ResNets or ResNeXts. Wrap other backbones in WithPixels.")
        self.name, self.weights, self.norm_eval, self.allow_partial = name, weights, norm_eval, allow_partial
        self.net = timm.create_model(name, features_only=True).to(memory_format=torch.channels_last)
        replace_layers(self.net, faster)
        if norm_cfg:
            if norm_cfg.get("type") not in ("BN", "SyncBN"):
                raise UserError(f"{name} was trained with batch norm, so its norm_cfg is of type 'BN' or 'SyncBN'.")
            replace_norms(self.net, norm_cfg)

    def init_weights(self) -> None:
        if self.weights is not None and not self.is_init:
            if self.weights != "hub" and not os.path.isfile(self.weights):
                raise UserError(f"The backbone's weights {self.weights} do not exist.")
            source = None if self.weights == "hub" else {"file": self.weights}
            with fetching(f"timm/{self.name}" if source is None else self.weights):
                trained = timm.create_model(self.name, True, pretrained_cfg_overlay=source, cache_dir=download_folder())
            self.net.load_state_dict({k: v for k, v in trained.state_dict().items() if not k.startswith("fc.")})
        self._is_init = True

    def train(self, mode: bool = True) -> "FiveLevelCNN":
        super().train(mode)
        self.net.train(mode and not self.norm_eval)
        return self

    def forward(self, pixels: Tensor) -> Features:
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        return Features.of(self.net(pixels), pixels)


@MODELS.register_module()
class WithPixels(BaseModule):
    """Any mmseg backbone, for a head that also reads the image. With no backbone, the head gets only the image.

    Args:
        backbone: That backbone's config.
    """

    def __init__(self, backbone: dict | None = None) -> None:
        super().__init__()
        self.backbone = None if backbone is None else MODELS.build(backbone)

    def forward(self, pixels: Tensor) -> Features:
        return Features.of(() if self.backbone is None else self.backbone(pixels), pixels)
