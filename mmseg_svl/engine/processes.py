"""Starting and ending ranks, on CPUs as well as GPUs."""

import os
import subprocess
import threading
import time
from typing import Any

import psutil
import torch
import torch.distributed as dist
from mmengine.dist import broadcast_object_list

_RANK_VARIABLES = {
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
}


def start_gloo(launcher: str) -> None:
    """mmengine's own start selects a CUDA device, whatever the backend."""
    if launcher == "slurm" and "MASTER_ADDR" not in os.environ:
        hosts = subprocess.check_output(["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]], text=True)
        os.environ["MASTER_ADDR"] = hosts.split()[0]
    os.environ.setdefault("MASTER_PORT", "29500")
    for name, theirs in zip(("RANK", "WORLD_SIZE", "LOCAL_RANK"), _RANK_VARIABLES.get(launcher, ())):
        os.environ[name] = os.environ[theirs]
    dist.init_process_group("gloo")


def end_with_launcher() -> None:
    """torchrun gives each rank a session of its own, so they would outlive a launcher that is killed."""
    if not dist.is_torchelastic_launched():
        return
    # launch.sh names itself, since it may be gone before this process has finished its imports.
    launcher = int(os.environ.get("MMSEG_SVL_LAUNCHER", os.getppid()))

    def watch() -> None:
        while launcher in (parent.pid for parent in psutil.Process().parents()):
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def from_rank_0(value: Any) -> Any:
    message = [value]
    broadcast_object_list(message)
    return message[0]


def mean_in_rank_order(state: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """A DDP hook. gloo's own sum runs in an order that depends on the buckets, which a resumed run lays out anew."""
    shares = [torch.empty_like(bucket.buffer()) for _ in range(dist.get_world_size())]
    gathered = dist.all_gather(shares, bucket.buffer(), async_op=True).get_future()

    def mean(done: torch.futures.Future) -> torch.Tensor:
        done.wait()  # raises if a rank has died
        return sum(shares[1:], shares[0]) / len(shares)

    return gathered.then(mean)
