"""Choosing a device, and saying so when a GPU is there but of no use."""

import glob
import os
import sys
import warnings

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


def pick_device(device: str | None) -> torch.device:
    if device is None:
        warn_of_unusable_gpu()
    try:
        picked = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=picked)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"The device {device or 'cuda'!r} can't be used: {first_line(error)}") from error
    return picked
