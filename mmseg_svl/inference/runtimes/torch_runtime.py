"""A network in torch, on any device."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from mmseg_svl.engine.devices import pick_device
from mmseg_svl.inference.runtimes.protocol import OUTPUT, Runtime
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.fast_layers import fold_batch_norms
from mmseg_svl.models.layers import resize_to
from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.utils.parallel import MAX_WORKERS, thread_map

_GPU_BATCH = 8


class Network(nn.Module):
    """From B×H×W×3 in uint8 to B×h×w: the shadow probability first, then the head's maps."""

    def __init__(self, segmentor: ShadowSegmentor) -> None:
        super().__init__()
        fold_batch_norms(segmentor.eval())
        for backbone in [module for module in segmentor.modules() if isinstance(module, FrozenViT)]:
            backbone.settle()
        self.segmentor = segmentor.requires_grad_(False)
        self.eval()

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        given, (height, width) = self.segmentor.data_preprocessor, image.shape[1:3]
        pixels = image.permute(0, 3, 1, 2).contiguous().float()
        inputs = ((pixels if given.gives_rgb else pixels.flip(1)) - given.mean) / given.std
        if padding := given.test_cfg:
            step = padding.get("size_divisor", 1)
            rows, columns = padding.get("size") or [(side + step - 1) // step * step for side in (height, width)]
            inputs = nn.functional.pad(inputs, (0, max(columns - width, 0), 0, max(rows - height, 0)))
        shadow, maps = self.segmentor.probabilities(inputs)
        outputs = {OUTPUT: shadow} | maps
        if padding:
            outputs = {name: resize_to(x, inputs.shape[2:])[..., :height, :width] for name, x in outputs.items()}
        return {name: probability[:, 0] for name, probability in outputs.items()}


class TorchRuntime(Runtime):
    def __init__(self, segmentor: ShadowSegmentor, device: str | None, compile: bool = False) -> None:
        self.device = pick_device(device)
        self.network = Network(segmentor).to(self.device)
        if self.device.type != "cpu":
            self.batch_size = _GPU_BATCH
        elif not compile:  # under torch.compile, transformers collects the blocks' outputs in a global
            self.lanes = min(torch.get_num_threads(), MAX_WORKERS)
        if compile:
            self.network.compile()

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        batch = torch.from_numpy(images)
        if self.device.type == "cuda":
            batch = batch.pin_memory()
        with torch.no_grad():
            outputs = self.network(batch.to(self.device, non_blocking=True))
        return {name: output.cpu().numpy() for name, output in outputs.items()}

    def side_by_side[Item, Result](self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        cores = torch.get_num_threads()

        def take_a_share() -> None:
            torch.get_num_threads()  # torch sets a thread up at its first use, which would undo an earlier setting
            torch.set_num_threads(max(1, cores // self.lanes))

        try:
            yield from thread_map(work, items, self.lanes, start=take_a_share)
        finally:
            torch.set_num_threads(cores)
