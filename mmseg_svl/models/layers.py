"""Small layers that several parts share."""

from collections.abc import Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_ORDERED_MODULES = ("timm.models.resnet", "timm.models._features")


def resize_to(x: Tensor, size: Sequence[int]) -> Tensor:
    return x if tuple(x.shape[2:]) == tuple(size) else F.interpolate(x, tuple(size), mode="bilinear")


def conv(inputs: int, outputs: int, kernel: int = 1, **options: int) -> nn.Conv2d:
    """A convolution with no bias that keeps the size, unless it has a stride."""
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 * options.get("dilation", 1), bias=False, **options)


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 1, **options: int) -> list[nn.Module]:
    return [conv(inputs, outputs, kernel, **options), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def normed_tokens(level: Tensor) -> Tensor:
    """B×D×H×W to B×H×W×D, after a layer norm with no parameters."""
    tokens = level.permute(0, 2, 3, 1)
    return F.layer_norm(tokens, tokens.shape[-1:], eps=1e-5)


@cache
def _onednn_is_faster() -> bool:
    cpu = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and "AMD" in cpu.get("cpu_name", "") and cpu.get("avx512_f", False)


class Linear(nn.Linear):
    """`nn.Linear`, through oneDNN on AMD processors with AVX-512, which torch's default (MKL) leaves unused."""

    def forward(self, x: Tensor) -> Tensor:
        plain = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu") or x.dtype != torch.float32
        if plain or not x.is_cpu or not _onednn_is_faster():
            return super().forward(x)
        rows = F.linear(x.reshape(-1, self.in_features).to_mkldnn(), self.weight, self.bias)
        return rows.to_dense().view(*x.shape[:-1], -1)


def fold_batch_norms(model: nn.Module) -> None:
    """Merge each batch norm into the convolution before it, in place. The model can then only predict."""
    for parent in list(model.modules()):
        # Only these are known to run their layers in the order of declaration.
        if not (isinstance(parent, nn.Sequential) or type(parent).__module__ in _ORDERED_MODULES):
            continue
        children = list(parent.named_children())
        for (conv_name, first), (norm_name, second) in zip(children, children[1:]):
            if type(first) is nn.Conv2d and type(second) is nn.BatchNorm2d:
                setattr(parent, conv_name, nn.utils.fuse_conv_bn_eval(first, second))
                setattr(parent, norm_name, nn.Identity())
