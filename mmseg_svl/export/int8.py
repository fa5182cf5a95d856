"""int8 for a ViT's matrix products.

ONNX Runtime gives a whole activation one scale, and a ViT has a few huge tokens and channels. So each linear layer
first levels its input, in a way that changes nothing in float32.
"""

import logging
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Linear, replace_layers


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


def quantise(file: Path) -> None:
    """In place. Weights are scaled for each channel, and activations as they come."""
    model = onnx.load(file)
    del model.graph.value_info[:]  # the quantiser infers shapes again, and trips over these
    _drop_mask_guards(model.graph)
    vectors = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 1}
    scores = [node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in vectors]
    # Without reduce_range, the sums overflow on processors that lack VNNI.
    options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
    logging.disable(logging.WARNING)
    try:
        quantize_dynamic(model, file, ["MatMul"], nodes_to_exclude=scores, **options)
    finally:
        logging.disable(logging.NOTSET)
    _fold_constants(file)
