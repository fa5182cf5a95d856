"""ONNX files that are checked against torch before they are kept."""

import io
import logging
import warnings
from contextlib import redirect_stderr
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch

from mmseg_svl.export.int8 import level_activations, quantise_convolutions, quantise_products
from mmseg_svl.export.thin import Thinner
from mmseg_svl.imaging.folders import list_images
from mmseg_svl.imaging.images import read_image
from mmseg_svl.inference.runtimes.onnx_runtime import BATCH, INPUT, OnnxRuntime
from mmseg_svl.inference.runtimes.protocol import OUTPUT, Runtime
from mmseg_svl.inference.runtimes.torch_runtime import TorchRuntime
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.store.spec import ModelSpec
from mmseg_svl.utils.errors import UserError, first_line, refusing
from mmseg_svl.utils.storage import StrPath

MIN_INT8_AGREEMENT = 0.99
_TOLERANCE = 1e-3  # on the probability
_EDGE_PIXELS = 1e-3  # the share that may differ by more: a pixel on the edge of a hard region can change sides
_MAX_SAMPLES = 16
_FIXED_SIZE = " Give its test pipeline one size, with keep_ratio=False."


def _photographs(folder: StrPath | None) -> list[np.ndarray]:
    found = list_images(folder or str(files("mmseg_svl") / "samples"))
    if not found:
        raise UserError(f"{folder} holds no images.")
    return [read_image(found[index]) for index in np.unique(np.linspace(0, len(found) - 1, _MAX_SAMPLES, dtype=int))]


class OnnxExporter:
    def __init__(self, spec: ModelSpec, segmentor: ShadowSegmentor, samples: StrPath | None) -> None:
        self.runtime, self.slides = TorchRuntime(segmentor, "cpu"), spec.postprocessing.mode == "slide"
        self.is_frozen = isinstance(segmentor.backbone, FrozenViT)
        if self.is_frozen:
            # The exporter saves only the weights of registered modules.
            segmentor.backbone._modules["vit"], segmentor.backbone.precision = segmentor.backbone.vit, "float32"
        self.images = [np.array(spec.preprocessing.resize(rgb)) for rgb in _photographs(samples)]
        self.names, self.expected = list(self.runtime(self.images[0][None])), self._probabilities(self.runtime)
        self.free_axes = [BATCH] if spec.preprocessing.fit == "stretch" else [BATCH, "height", "width"]

    def _probabilities(self, runtime: Runtime) -> np.ndarray:
        return np.concatenate([runtime(image[None])[OUTPUT].ravel() for image in self.images])

    def write(self, file: Path) -> str:
        if self.slides and len(self.free_axes) > 1:
            raise UserError(f"An ONNX graph can't slide over images of any size.{_FIXED_SIZE}")
        for library in ("torch.onnx", "onnxscript"):
            logging.getLogger(library).setLevel(logging.ERROR)
        example = torch.from_numpy(np.stack([self.images[0]] * 2))  # a batch of one would pass for a fixed size
        axes = {"image": dict(enumerate(self.free_axes))}
        fix = _FIXED_SIZE if len(self.free_axes) > 1 else ""
        with refusing(lambda error: f"ONNX can't hold this model ({first_line(error.__cause__ or error):.200}).{fix}"):
            # Where its first way to trace fails, as on mmseg's sliding, torch prints the whole graph.
            with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
                names = {"input_names": [INPUT], "output_names": self.names}
                program = torch.onnx.export(
                    self.runtime.network, (example,), **names, dynamic_shapes=axes, verbose=False
                )
            # Stack traces would give away local paths.
            for node in program.model.graph.all_nodes():
                node.metadata_props.clear()
            program.save(file, external_data=False)
            errors = np.abs(self._probabilities(OnnxRuntime(file)) - self.expected)
        if not np.mean(errors <= _TOLERANCE) >= 1 - _EDGE_PIXELS:
            raise UserError(f"The ONNX file disagrees with torch, by up to {errors.max():.3g}, and was not written.")
        return f"ONNX: probabilities are within {errors.max():.1e} of torch's on {len(self.images)} photographs."

    def write_int8(self, file: Path, thinner: Thinner | None = None) -> str:
        """It changes the network, so it comes last."""
        seen = self.images[::2]  # so that the check also has others
        if self.is_frozen:
            level_activations(self.runtime.network, lambda: [self.runtime(image[None]) for image in seen])
        self.write(file)
        names = thinner.names_in(file) if thinner else {}
        if self.is_frozen:
            quantise_products(file)
        else:
            quantise_convolutions(file, seen)
        runtime = OnnxRuntime(file, thinner.thin(file.parent, names) if thinner else None)
        agreement = np.mean((self._probabilities(runtime) > 0.5) == (self.expected > 0.5))
        finding = f"int8: masks agree with float32's on {agreement:.2%} of the pixels of {len(self.images)} photographs"
        if agreement < MIN_INT8_AGREEMENT:
            raise UserError(f"{finding}, which is under {MIN_INT8_AGREEMENT:.0%}. Export without --int8.")
        return finding + "."
