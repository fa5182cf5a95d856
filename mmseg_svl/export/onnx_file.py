"""ONNX files that are checked against torch before they are kept."""

import logging
import warnings
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch

from mmseg_svl.export.int8 import level_activations, quantise
from mmseg_svl.imaging.folders import list_images
from mmseg_svl.imaging.images import read_image
from mmseg_svl.inference.runtimes.onnx_runtime import INPUT, OnnxRuntime
from mmseg_svl.inference.runtimes.protocol import OUTPUT
from mmseg_svl.inference.runtimes.torch_runtime import TorchRuntime
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.store.spec import ModelSpec
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath

MIN_INT8_AGREEMENT = 0.99
_TOLERANCE = 1e-3  # on the probability
_EDGE_PIXELS = 1e-3  # the share that may differ by more: a pixel on the edge of a hard region can change sides
_MAX_SAMPLES = 16


def _photographs(folder: StrPath | None) -> list[np.ndarray]:
    found = list_images(folder or str(files("mmseg_svl") / "samples"))
    if not found:
        raise UserError(f"{folder} holds no images.")
    return [read_image(found[index]) for index in np.unique(np.linspace(0, len(found) - 1, _MAX_SAMPLES, dtype=int))]


class OnnxExporter:
    def __init__(self, spec: ModelSpec, segmentor: ShadowSegmentor, samples: StrPath | None) -> None:
        self.runtime = TorchRuntime(segmentor, "cpu")
        self.is_frozen = isinstance(segmentor.backbone, FrozenViT)
        if self.is_frozen:
            # The exporter saves only the weights of registered modules.
            segmentor.backbone._modules["vit"], segmentor.backbone.precision = segmentor.backbone.vit, "float32"
        self.images = np.stack([spec.preprocessing.resize(rgb) for rgb in _photographs(samples)])
        outputs = [self.runtime(image[None]) for image in self.images]
        self.names, self.expected = list(outputs[0]), np.concatenate([output[OUTPUT] for output in outputs])

    def write(self, file: Path) -> str:
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                self.runtime.network,
                (torch.from_numpy(self.images[:1]),),
                input_names=[INPUT],
                output_names=self.names,
                verbose=False,
            )
        # Stack traces would give away local paths.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        program.save(file, external_data=False)
        errors = np.abs(OnnxRuntime(file)(self.images)[OUTPUT] - self.expected)
        if not np.mean(errors <= _TOLERANCE) >= 1 - _EDGE_PIXELS:
            raise UserError(f"The ONNX file disagrees with torch, by up to {errors.max():.3g}. Nothing was written.")
        return f"ONNX: probabilities are within {errors.max():.1e} of torch's on {len(self.images)} photographs."

    def write_int8(self, file: Path) -> str:
        """It changes the network, so it comes last."""
        if not self.is_frozen:
            raise UserError("--int8 speeds up a ViT's matrix products, and this model has no ViT.")
        # On half of the photographs, so that the check also sees others.
        level_activations(self.runtime.network, lambda: [self.runtime(image[None]) for image in self.images[::2]])
        self.write(file)
        quantise(file)
        agreement = np.mean((OnnxRuntime(file)(self.images)[OUTPUT] > 0.5) == (self.expected > 0.5))
        finding = f"int8: masks agree with float32's on {agreement:.2%} of the pixels of {len(self.images)} photographs"
        if agreement < MIN_INT8_AGREEMENT:
            raise UserError(f"{finding}, which is under {MIN_INT8_AGREEMENT:.0%}. Export without --int8.")
        return finding + "."
