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
from mmengine.model import revert_sync_batchnorm
from mmengine.runner import Runner, find_latest_checkpoint
from mmseg.registry import RUNNERS

from mmseg_svl.errors import UserError

# As `resume`: go on from the work folder's last checkpoint, and with none there, start from `load_from`.
LATEST = "latest"
_RANK_VARIABLES = {
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
}


def _start_gloo(launcher: str) -> None:
    """mmengine's own start selects a CUDA device, whatever the backend."""
    if launcher == "slurm" and "MASTER_ADDR" not in os.environ:
        hosts = subprocess.check_output(["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]], text=True)
        os.environ["MASTER_ADDR"] = hosts.split()[0]
    os.environ.setdefault("MASTER_PORT", "29500")
    for name, theirs in zip(("RANK", "WORLD_SIZE", "LOCAL_RANK"), _RANK_VARIABLES.get(launcher, ())):
        os.environ[name] = os.environ[theirs]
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
            model = revert_sync_batchnorm(model)  # most of mmseg's configs have it, and it runs only on GPUs
        return super().wrap_model(model_wrapper_cfg, model)

    def _starting_point(self) -> tuple[str | None, bool]:
        """A checkpoint, and whether to resume from it or only take its weights."""
        if not self._resume or (self._load_from is not None and self._resume != LATEST):
            return self._load_from, bool(self._resume)
        if (latest := find_latest_checkpoint(self.work_dir)) is None:
            return self._load_from, False
        # The pointer is absolute, and the work folder may have moved.
        return (str(moved) if (moved := Path(self.work_dir, Path(latest).name)).is_file() else latest), True

    def load_or_resume(self) -> None:
        """Load rank 0's checkpoint on every rank. Another node may have no copy of it, or an older one."""
        if self._has_loaded:
            return
        path, resumes = _from_rank_0(self._starting_point())
        if path is None:
            return
        load = self.resume if resumes else self.load_checkpoint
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
