"""What a model costs: its parameters, its operations and its time."""

import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from mmseg_svl.engine.configs import read_config
from mmseg_svl.export.description import spec_of
from mmseg_svl.export.job import load_model
from mmseg_svl.inference.runtimes.torch_runtime import TorchRuntime
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.building import build_segmentor
from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.models.svl.reference import TextReference
from mmseg_svl.store.spec import ModelSpec
from mmseg_svl.utils.errors import UserError

_PHOTOGRAPH = (480, 640, 3)  # for a model that keeps the aspect ratio
_WARM_UPS, _RUNS = 2, 7


class Cost(NamedTuple):
    shape: tuple[int, ...]
    trained: int
    frozen: int
    flops: int  # a multiplication and an addition count as two
    seconds: float
    device: str


def _untrained(file: str, options: dict | None) -> tuple[ModelSpec, ShadowSegmentor]:
    spec = spec_of(read_config(file, options))
    segmentor = build_segmentor(spec.segmentor_config(), None)
    for module in segmentor.modules():
        if isinstance(module, TextReference):
            module.load_state_dict(module.state_dict() | {"vector": torch.ones(module.width)})
    return spec, segmentor


def measure(source: str, options: dict | None = None, device: str | None = None, backbone: str | None = None) -> Cost:
    """For one image, from its resized pixels to the probability. `source` is a config, a checkpoint or a model."""
    is_config = Path(source).suffix == ".py"
    if backbone if is_config else options:
        raise UserError("--cfg-options is for a config, and --backbone for a checkpoint or a model.")
    spec, segmentor = _untrained(source, options) if is_config else load_model(source, backbone)[:2]
    vits: list[torch.nn.Module] = [module.vit for module in segmentor.modules() if isinstance(module, FrozenViT)]
    parameters = {weight for module in [*vits, segmentor] for weight in module.parameters()}
    trained, frozen = (sum(x.numel() for x in parameters if x.requires_grad == learns) for learns in (True, False))

    runtime, image = TorchRuntime(segmentor, device), spec.preprocessing.resize(np.zeros(_PHOTOGRAPH, np.uint8))
    images, times = np.array([image]), []
    for _ in range(_WARM_UPS + _RUNS):
        start = time.perf_counter()
        runtime(images)
        times.append(time.perf_counter() - start)
    # The counter doesn't know a CPU's fused attention, or oneDNN's layers.
    counter = FlopCounterMode(display=False)
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), counter:
        runtime(images)
    is_gpu = runtime.device.type == "cuda"
    name = (
        torch.cuda.get_device_name(runtime.device) if is_gpu else f"{runtime.device}, {torch.get_num_threads()} threads"
    )
    return Cost(image.shape[:2], trained, frozen, counter.get_total_flops(), statistics.median(times[_WARM_UPS:]), name)
