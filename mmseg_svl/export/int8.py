"""int8 for a ViT's matrix products, or for a CNN's large convolutions.

ONNX Runtime gives a whole activation one scale, and a ViT has a few huge tokens and channels. So each linear layer
first levels its input, in a way that changes nothing in float32.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic, quantize_static
from torch import Tensor, nn

from mmseg_svl.inference.runtimes.onnx_runtime import INPUT
from mmseg_svl.models.fast_layers import Linear, replace_layers
from mmseg_svl.utils.errors import UserError

# Without reduce_range, the sums overflow on processors that lack VNNI.
_WEIGHTS = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
_LARGE_KERNEL = 9000  # weights


def _token_peaks(x: Tensor) -> Tensor:
    return x.abs().amax(-1, keepdim=True) + 1e-12


class LevelledLinear(nn.Linear):
    def __init__(self, layer: nn.Linear, channel_scale: Tensor) -> None:
        super().__init__(layer.in_features, layer.out_features)
        self.register_buffer("channel_scale", channel_scale)
        # The exporter leaves a transpose in the graph where a weight is used twice, and the quantiser then skips it.
        self.register_buffer("matrix", layer.weight.detach().T.contiguous())

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.channel_scale
        peaks = _token_peaks(x)
        product = (x / peaks) @ self.matrix * peaks
        return product if self.bias is None else product + self.bias


def level_activations(model: nn.Module, run_samples: Callable[[], object]) -> None:
    """Scale each token by its own peak, and move half of each channel's range into the weights (SmoothQuant)."""
    peaks: dict[nn.Module, Tensor] = {}

    def observe(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        seen = (inputs[0] / _token_peaks(inputs[0])).abs().flatten(0, -2).amax(0).clamp(min=1e-3)
        peaks[layer] = torch.maximum(peaks.get(layer, seen), seen)

    hooks = [layer.register_forward_pre_hook(observe) for layer in model.modules() if isinstance(layer, Linear)]
    run_samples()
    for hook in hooks:
        hook.remove()
    scales = {layer: (peak / layer.weight.abs().amax(0).clamp(min=1e-6)).sqrt() for layer, peak in peaks.items()}
    for layer, scale in scales.items():
        layer.weight.data = layer.weight.data * scale
    replace_layers(model, lambda layer: LevelledLinear(layer, 1 / scales[layer]) if layer in scales else None)


def _drop_mask_guards(graph: onnx.GraphProto) -> None:
    """After each softmax, the exporter zeroes the rows that a mask hid whole. A ViT hides none."""
    softmaxes = {node.output[0] for node in graph.node if node.op_type == "Softmax"}
    tests = {node.output[0]: node for node in graph.node if node.op_type == "IsNaN" and node.input[0] in softmaxes}
    for node in [node for node in graph.node if node.op_type == "Where" and node.input[0] in tests]:
        graph.node.remove(tests[node.input[0]])
        node.CopyFrom(onnx.helper.make_node("Identity", node.input[2:], node.output))


def _fold_constants(file: Path) -> None:
    """Above all the position embedding, which is far smaller at the input's size. The basic level is portable."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(file), 4
    onnxruntime.InferenceSession(file.read_bytes(), options, providers=["CPUExecutionProvider"])


class _Samples(CalibrationDataReader):
    def __init__(self, images: Iterable[np.ndarray]) -> None:
        self.feeds = ({INPUT: image[None]} for image in images)

    def get_next(self) -> dict | None:
        return next(self.feeds, None)


def _heavy_nodes(graph: onnx.GraphProto) -> list[str]:
    """The large convolutions, and what lies between them. The small ones, which draw the mask, stay exact."""
    large = {tensor.name for tensor in graph.initializer if math.prod(tensor.dims) >= _LARGE_KERNEL}
    # Over half of int8's error would arise in a ResNet's stem and first stage, which end at its second stride.
    strides = [
        index
        for index, node in enumerate(graph.node)
        if node.op_type == "Conv" and any(x.name == "strides" and max(x.ints) > 1 for x in node.attribute)
    ]
    names, outputs = [], set[str]()
    for node in graph.node[max(strides[:2], default=0) :]:
        is_between = node.op_type in ("Relu", "Add", "MaxPool") and outputs.issuperset(node.input)
        if is_between or (node.op_type == "Conv" and node.input[1] in large):
            names.append(node.name)
            outputs.update(node.output)
    return names


@contextmanager
def _quantising(file: Path) -> Iterator[onnx.ModelProto]:
    model = onnx.load(file)
    del model.graph.value_info[:]  # the quantiser infers shapes again, and trips over these
    logging.disable(logging.WARNING)
    try:
        yield model
    finally:
        logging.disable(logging.NOTSET)


def quantise_products(file: Path) -> None:
    """In place. Weights are scaled for each channel, and activations as they come."""
    with _quantising(file) as model:
        _drop_mask_guards(model.graph)
        quantize_dynamic(model, file, ["MatMul"], **_WEIGHTS)
    _fold_constants(file)


def quantise_convolutions(file: Path, images: Iterable[np.ndarray]) -> None:
    """In place. Each activation's range is the one that it has on these images."""
    with _quantising(file) as model:
        if not (nodes := _heavy_nodes(model.graph)):
            raise UserError("--int8 speeds up a FrozenViT or large convolutions, and this model has neither.")
        quantize_static(
            model, file, _Samples(images), nodes_to_quantize=nodes, activation_type=QuantType.QUInt8, **_WEIGHTS
        )
