"""mmengine's Runner, for CPUs as well as GPUs, and for nodes that share no folder."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from mmengine.device import get_device
from mmengine.dist import broadcast_object_list, is_distributed, is_main_process
from mmengine.runner import Runner, find_latest_checkpoint
from mmseg.registry import RUNNERS

from mmseg_svl.errors import UserError


def _start_gloo(launcher: str) -> None:
    """mmengine's own start selects a CUDA device, whatever the backend."""
    if launcher == "slurm":
        if "MASTER_ADDR" not in os.environ:
            hosts = subprocess.check_output(["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]], text=True)
            os.environ["MASTER_ADDR"] = hosts.split()[0]
        os.environ.setdefault("MASTER_PORT", "29500")
        for name, slurm_name in {"RANK": "PROCID", "WORLD_SIZE": "NTASKS", "LOCAL_RANK": "LOCALID"}.items():
            os.environ[name] = os.environ[f"SLURM_{slurm_name}"]
    dist.init_process_group("gloo")


def _from_rank_0(value: Any) -> Any:
    message = [value]
    broadcast_object_list(message)
    return message[0]


@RUNNERS.register_module()
class ShadowRunner(Runner):
    def setup_env(self, env_cfg: dict) -> None:
        if self.distributed and not is_distributed() and get_device() == "cpu":
            _start_gloo(self.launcher)
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: torch.nn.Module) -> torch.nn.Module:
        if model_wrapper_cfg is None and self.distributed and get_device() == "cpu":
            unused = self.cfg.get("find_unused_parameters", False)
            model_wrapper_cfg = {"device_ids": None, "broadcast_buffers": False, "find_unused_parameters": unused}
        return super().wrap_model(model_wrapper_cfg, model)

    def _find_checkpoint(self) -> str | None:
        if not self._resume or self._load_from is not None:
            return self._load_from
        latest = find_latest_checkpoint(self.work_dir)
        # The pointer is absolute, and the work folder may have moved.
        return str(moved) if latest and (moved := Path(self.work_dir, Path(latest).name)).is_file() else latest

    def load_or_resume(self) -> None:
        """Load rank 0's checkpoint on every rank. Another node may have no copy of it, or an older one."""
        if self._has_loaded or (path := _from_rank_0(self._find_checkpoint())) is None:
            return
        load = self.resume if self._resume else self.load_checkpoint
        if "://" in path:
            load(path)
        elif not _from_rank_0(os.path.isfile(path)):
            raise UserError(f"The checkpoint {path} does not exist.")
        elif is_main_process():
            if self.world_size > 1:
                _from_rank_0(Path(path).read_bytes())
            load(path)
        else:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "checkpoint.pth").write_bytes(_from_rank_0(None))
                load(os.path.join(folder, "checkpoint.pth"))
