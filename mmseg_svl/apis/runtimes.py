"""A network as a function from resized RGB images to probabilities, in torch or in ONNX Runtime."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mmseg_svl.errors import first_line, refusing
from mmseg_svl.models.fast_layers import fold_batch_norms
from mmseg_svl.models.segmentors import ShadowSegmentor
from mmseg_svl.parallel import usable_cores

INPUT, OUTPUT = "image", "probability"


class Network(nn.Module):
    """From B×H×W×3 in uint8 to B×h×w: the shadow probability first, then the head's maps."""

    def __init__(self, segmentor: ShadowSegmentor) -> None:
        super().__init__()
        fold_batch_norms(segmentor.eval())
        self.segmentor = segmentor.requires_grad_(False)
        self.eval()

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        normalise = self.segmentor.data_preprocessor
        inputs = (image.permute(0, 3, 1, 2).contiguous().float() - normalise.mean) / normalise.std
        shadow, maps = self.segmentor.probabilities(inputs)
        return {name: probability[:, 0] for name, probability in ({OUTPUT: shadow} | maps).items()}


class TorchRuntime:
    def __init__(self, segmentor: ShadowSegmentor, device: torch.device, compile: bool = False) -> None:
        self.network, self.device = Network(segmentor).to(device), device
        # Under torch.compile, transformers collects the blocks' outputs in a global.
        self.runs_side_by_side = device.type == "cpu" and not compile
        if compile:
            self.network.compile()

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        batch = torch.from_numpy(images)
        if self.device.type == "cuda":
            batch = batch.pin_memory()
        with torch.no_grad():
            outputs = self.network(batch.to(self.device, non_blocking=True))
        return {name: output.cpu().numpy() for name, output in outputs.items()}


class OnnxRuntime:
    def __init__(self, file: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cores()
        # Spinning would take the cores from the threads that read, refine and write.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        with refusing(lambda error: f"{file} is refused: {first_line(error)}"):
            self.session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        names = [output.name for output in self.session.get_outputs()]
        # The graph is for one image.
        outputs = [self.session.run(names, {INPUT: image[None]}) for image in images]
        return {name: np.concatenate(values) for name, values in zip(names, zip(*outputs))}
