"""Small layers that several parts share."""

import math
from collections.abc import Sequence

import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import WideConv

_WIDE = 64  # channels


def resize_to(x: Tensor, size: Sequence[int]) -> Tensor:
    return x if tuple(x.shape[2:]) == tuple(size) else F.interpolate(x, tuple(size), mode="bilinear")


def conv(inputs: int, outputs: int, kernel: int = 1, **options: int) -> nn.Conv2d:
    """A convolution with no bias that keeps the size, unless it has a stride."""
    if kernel == 3 and inputs >= _WIDE and not options:
        return WideConv(inputs, outputs)
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 * options.get("dilation", 1), bias=False, **options)


def bn_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 1, **options: int) -> list[nn.Module]:
    return [conv(inputs, outputs, kernel, **options), *bn_relu(outputs)]


def replace_norms(model: nn.Module, norm_cfg: dict) -> None:
    for name, norm in list(model.named_modules()):
        if type(norm) is nn.BatchNorm2d:
            groups = {key: math.gcd(x, norm.num_features) for key, x in norm_cfg.items() if key == "num_groups"}
            model.set_submodule(name, build_norm_layer({**norm_cfg, **groups}, norm.num_features)[1])


def normed_tokens(level: Tensor) -> Tensor:
    """B×D×H×W to B×H×W×D, after a layer norm with no parameters."""
    tokens = level.permute(0, 2, 3, 1)
    return F.layer_norm(tokens, tokens.shape[-1:], eps=1e-5)
