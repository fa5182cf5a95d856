"""Choosing a device, and saying so when a GPU is there but of no use."""

import glob
import os
import sys
import warnings

import mmengine.device.utils
import torch

from mmseg_svl.utils.errors import UserError, first_line


def warn_of_unusable_gpu() -> None:
    with warnings.catch_warnings(record=True, action="always") as complaints:
        if torch.cuda.is_available() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
            return
        # torch counts GPUs through the driver, and finds those too that it can't start.
        is_there = torch.cuda.device_count() or glob.glob("/dev/nvidia[0-9]*")
    if is_there or complaints:
        mismatch = f"it needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "it has no CUDA"
        cause = first_line(Warning(complaints[0].message)) if complaints else mismatch
        print(
            f"warning: This machine has a GPU that torch {torch.__version__} can't use ({cause}), so this runs on the "
            "CPU. Update the driver, or install a torch that fits it.",
            file=sys.stderr,
        )


def pass_over_apples_gpu() -> None:
    """mmengine would choose it by itself. No result of ours has been checked on one, and gloo can't use it."""
    if mmengine.device.utils.DEVICE == "mps":
        mmengine.device.utils.DEVICE = "cpu"
        print("warning: Apple's GPU is untested with mmseg_svl, so this runs on the CPU.", file=sys.stderr)


def pick_device(device: str | None) -> torch.device:
    if device is None:
        warn_of_unusable_gpu()
    try:
        picked = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=picked)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"The device {device or 'cuda'!r} can't be used: {first_line(error)}") from error
    return picked


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu = torch.cpu.get_capabilities()
    features = [
        name for name in ("avx2", "avx512_f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_bf16") if cpu.get(name)
    ]
    return f"{cpu.get('cpu_name') or 'CPU'} ({', '.join(features) or cpu.get('architecture')})"
