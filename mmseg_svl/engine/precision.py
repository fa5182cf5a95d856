"""Mixed precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.config import Config
from mmengine.optim import OptimWrapper
from mmseg.registry import OPTIM_WRAPPERS


@OPTIM_WRAPPERS.register_module()
class Bfloat16OptimWrapper(OptimWrapper):
    """Mixed precision on any device. bfloat16 needs no loss scaling, and mmengine's wrapper refuses a CPU."""

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast(next(model.parameters()).device.type, torch.bfloat16):
            yield


def use_mixed_precision(config: Config) -> None:
    """bfloat16 where the device has it. An older GPU gets mmengine's float16, and an older CPU stays in float32."""
    if config.optim_wrapper.get("type", "OptimWrapper") != "OptimWrapper":
        return
    if torch.cuda.is_available():
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        config.optim_wrapper.type = "Bfloat16OptimWrapper" if has_bfloat16 else "AmpOptimWrapper"
    elif any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16")):
        config.optim_wrapper.type = "Bfloat16OptimWrapper"
