"""Taking the frozen backbone's matrices out of an int8 graph. `store/thin.py` puts them back."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors import safe_open
from torch import nn

from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.store.folder import THIN, THIN_RECIPE, ModelFolder
from mmseg_svl.store.hub import weights_file
from mmseg_svl.store.thin import Source, make_matrices, read_tensor, tensor_digest, write_recipe
from mmseg_svl.utils.errors import UserError, refusing

_NEEDS = "--thin needs a ViT with frozen blocks, whose weights are one model.safetensors."


class Thinner:
    """Make it before the adapters are merged. Libraries rename tensors as they load, so they are matched by content."""

    def __init__(self, segmentor: ShadowSegmentor) -> None:
        if not isinstance(backbone := segmentor.backbone, FrozenViT):
            raise UserError(_NEEDS)
        self.vit, self.file = backbone.vit, weights_file(backbone.name, backbone.vit.revision)
        with refusing(lambda _: _NEEDS), safe_open(self.file, "numpy") as tensors:
            stored = {tensor_digest(read_tensor(self.file, name)): name for name in tensors.offset_keys()}
        keys = {weight: key for key, weight in segmentor.named_parameters()}
        self.sources = {
            name: Source(stored[digest], digest, keys.get(getattr(layer, "up", None), "").removesuffix("up") or None)
            for name, layer in self.vit.named_modules()
            if isinstance(layer, nn.Linear) and (digest := tensor_digest(layer.weight.detach().numpy())) in stored
        }
        if not self.sources:
            raise UserError(_NEEDS)

    def names_in(self, graph: Path) -> dict[str, str]:
        """What the float32 graph calls each layer's matrix."""
        tensors = {tensor_digest(numpy_helper.to_array(x)): x.name for x in onnx.load(graph).graph.initializer}
        return {name: tensors[tensor_digest(self.vit.get_submodule(name).matrix.numpy())] for name in self.sources}

    def thin(self, folder: Path, names: dict[str, str]) -> dict[str, np.ndarray]:
        """Rewrite the quantised graph, and return the matrices as a first use will make them."""
        model = onnx.load(folder / THIN)
        tensors, sources, scales = {tensor.name: tensor for tensor in model.graph.initializer}, {}, {}
        for layer, name in names.items():
            matrix, steps = tensors[f"{name}_quantized"], numpy_helper.to_array(tensors[f"{name}_scale"])
            sources[matrix.name] = self.sources[layer]
            scales[matrix.name] = 1 / self.vit.get_submodule(layer).channel_scale.numpy(), steps
            onnx.external_data_helper.set_external_data(matrix, "not_stored")
            matrix.ClearField("raw_data")
        onnx.save(model, folder / THIN)
        write_recipe(folder / THIN_RECIPE, sources, scales)
        return make_matrices(ModelFolder(folder), self.file)
