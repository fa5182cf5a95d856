"""Layers that compute what torch's own do, in less time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

_ORDERED_MODULES = ("timm.models.resnet", "timm.models._features")


def weigh_channels(x: Tensor, weights: Tensor) -> Tensor:
    """A 1×1 convolution to one channel. torch's own gives a gradient in a memory layout that slows all before it."""
    if torch.compiler.is_exporting():  # ONNX Runtime takes ten times as long for a product with a vector
        return F.conv2d(x, weights.reshape(1, -1, 1, 1))
    return (x.permute(0, 2, 3, 1) @ weights.flatten()).unsqueeze(1)


class Score(nn.Conv2d):
    def __init__(self, inputs: int, bias: bool = False) -> None:
        super().__init__(inputs, 1, 1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        logits = weigh_channels(x, self.weight)
        return logits if self.bias is None else logits + self.bias


class NarrowGroupConv(nn.Conv2d):
    """A grouped convolution that runs `merged` groups as one, padded with zeros. Narrow groups have no fast kernel."""

    def __init__(self, inputs: int, outputs: int, kernel: int, groups: int, merged: int) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
        place = F.one_hot(torch.arange(outputs) // (outputs // groups) % merged, merged)
        self.register_buffer("place", place.float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if not torch.backends.mkldnn.enabled:  # as when operations are counted
            return super().forward(x)
        weight = (self.weight[:, None] * self.place[..., None, None, None]).flatten(1, 2)
        return F.conv2d(x, weight, self.bias, padding=self.padding, groups=self.groups // self.place.shape[1])


@cache
def _onednn_is_faster() -> bool:
    cpu = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and "AMD" in cpu.get("cpu_name", "") and cpu.get("avx512_f", False)


class Linear(nn.Linear):
    """`nn.Linear`, through oneDNN on AMD processors with AVX-512, which torch's default (MKL) leaves unused."""

    def forward(self, x: Tensor) -> Tensor:
        plain = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu") or x.dtype != torch.float32
        if plain or not (x.is_cpu and torch.backends.mkldnn.enabled and _onednn_is_faster()):
            return super().forward(x)
        rows = F.linear(x.reshape(-1, self.in_features).to_mkldnn(), self.weight, self.bias)
        return rows.to_dense().view(*x.shape[:-1], -1)


class Pointwise(nn.Conv2d):
    """A 1×1 convolution as a matrix product, which is faster on a CPU, above all backwards."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or torch.compiler.is_compiling() or _onednn_is_faster():
            return super().forward(x)
        return F.linear(x.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


class _PlanarWeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return F.conv2d(x, weight, padding=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = context.saved_tensors
        of_weight = nn.grad.conv2d_weight(x.contiguous(), weight.shape, gradient.contiguous(), padding=1)
        return F.conv_transpose2d(gradient, weight, padding=1), of_weight


class WideConv(nn.Conv2d):
    """3×3. Without AVX-512, oneDNN's weight gradient for many channels is up to twice as fast from planar copies."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        plain = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu") or not (self.training and x.is_cpu)
        if plain or torch.backends.cpu.get_cpu_capability() != "AVX2":
            return super().forward(x)
        return _PlanarWeightGradient.apply(x, self.weight)


def replace_layers(model: nn.Module, make: Callable[[nn.Module], nn.Module | None]) -> None:
    """Put what `make` gives for a layer in its place, with the same weights."""
    for name, old in list(model.named_modules()):
        with torch.device("meta"):  # takes no memory, and draws no random numbers
            new = make(old)
        if new is not None:
            new.weight, new.bias = old.weight, old.bias
            model.set_submodule(name, new.train(old.training))


def faster(layer: nn.Module) -> nn.Module | None:
    if type(layer) is nn.Linear:
        return Linear(layer.in_features, layer.out_features)
    if type(layer) is nn.Conv2d and layer.kernel_size == layer.stride == (1, 1) and layer.groups == 1:
        return Pointwise(layer.in_channels, layer.out_channels, 1)
    return None


def fold_batch_norms(model: nn.Module) -> None:
    """Merge each batch norm into the convolution before it, in place. The model can then only predict."""
    for parent in list(model.modules()):
        # Only these are known to run their layers in the order of declaration.
        if not (isinstance(parent, nn.Sequential) or type(parent).__module__ in _ORDERED_MODULES):
            continue
        children = list(parent.named_children())
        for (conv_name, first), (norm_name, second) in zip(children, children[1:]):
            has_statistics = isinstance(second, _BatchNorm) and second.track_running_stats
            if type(first) in (nn.Conv2d, NarrowGroupConv, Pointwise, WideConv) and has_statistics:
                setattr(parent, conv_name, nn.utils.fuse_conv_bn_eval(first, second))
                setattr(parent, norm_name, nn.Identity())
