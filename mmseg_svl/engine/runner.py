"""mmengine's Runner, for CPUs as well as GPUs, for nodes that share no folder, and for one run to a folder."""

import os
import re
import tempfile
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import is_distributed, is_main_process
from mmengine.model import is_model_wrapper, revert_sync_batchnorm
from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner, find_latest_checkpoint
from mmseg.registry import RUNNERS

from mmseg_svl.engine.checkpoints import read_checkpoint
from mmseg_svl.engine.configs import sized_loaders, with_small_copies
from mmseg_svl.engine.devices import pass_over_apples_gpu, warn_of_unusable_gpu
from mmseg_svl.engine.processes import end_with_launcher, from_rank_0, mean_in_rank_order, start_gloo
from mmseg_svl.engine.rehearsal import Rehearsal
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import exclusive, sweep

# As `resume`: go on from the work folder's last checkpoint, and with none there, start from `load_from`.
LATEST = "latest"


def _periodic_checkpoints(folder: str) -> list[Path]:
    """Oldest first."""
    named = (re.fullmatch(r"(?:iter|epoch)_(\d+)\.pth", name) for name in os.listdir(folder))
    return [Path(folder, match[0]) for match in sorted(filter(None, named), key=lambda match: int(match[1]))]


def _teachers_terms(dataset: Any) -> list[str]:
    """Those of the models that labelled a data set, or any set that it wraps."""
    parts = getattr(dataset, "datasets", [dataset.dataset] if hasattr(dataset, "dataset") else [])
    return [getattr(dataset, "terms", ""), *(terms for part in parts for terms in _teachers_terms(part))]


@RUNNERS.register_module()
class ShadowRunner(Runner):
    """What `runner_type` names in our configs. It also runs on CPUs, and on nodes that share no folder."""

    _terms: str | None = None  # of the weights that this run started from

    @classmethod
    def from_cfg(cls, cfg: Config) -> "ShadowRunner":
        """The loaders' workers do the resizing. The saved config still states the size once."""
        loaders, runner = sized_loaders(cfg), super().from_cfg(cfg)
        loaders.train_dataloader = edit_parts(loaders.train_dataloader, with_small_copies)
        vars(runner).update({f"_{name}": loader for name, loader in loaders.items()})
        return runner

    def setup_env(self, env_cfg: dict) -> None:
        warn_of_unusable_gpu()
        pass_over_apples_gpu()
        if self.distributed:
            end_with_launcher()
        if self.distributed and not is_distributed() and get_device() == "cpu":
            start_gloo(self.launcher)
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: torch.nn.Module) -> torch.nn.Module:
        if not (model_wrapper_cfg is None and self.distributed and get_device() == "cpu"):
            return super().wrap_model(model_wrapper_cfg, model)
        unused = self.cfg.get("find_unused_parameters", False)
        model_wrapper_cfg = {"device_ids": None, "broadcast_buffers": False, "find_unused_parameters": unused}
        # Most of mmseg's configs have SyncBN, and it runs only on GPUs.
        wrapped = super().wrap_model(model_wrapper_cfg, revert_sync_batchnorm(model))
        if self.world_size > 2:
            wrapped.register_comm_hook(None, mean_in_rank_order)
        return wrapped

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict) and (loop.get("type") == "EpochBasedTrainLoop" or loop.get("by_epoch")):
            # A child config inherits max_iters, which its max_epochs replaces.
            loop = {key: value for key, value in loop.items() if key not in ("by_epoch", "max_iters")}
            loop["type"] = "ShadowEpochLoop"
        return super().build_train_loop(loop)

    def dump_config(self) -> None:
        """Not when the Runner is built: the folder may be another run's. The log's folder gets a copy in any case."""

    def _starting_point(self) -> tuple[str | None, bool]:
        """A checkpoint, and whether to resume from it or only take its weights."""
        if not self._resume or (self._load_from is not None and self._resume != LATEST):
            return self._load_from, bool(self._resume)
        # Without the pointer, mmengine's search prints a complaint.
        has_pointer = Path(self.work_dir, "last_checkpoint").exists()
        pointed = find_latest_checkpoint(self.work_dir) if has_pointer else None
        latest = pointed or next(reversed(_periodic_checkpoints(self.work_dir)), None)
        if latest is None:
            return self._load_from, False
        # The pointer is absolute, and the work folder may have moved.
        return str(moved if (moved := Path(self.work_dir, Path(latest).name)).is_file() else latest), True

    def _refuse_another_run(self) -> None:
        folder, (path, resumes) = Path(self.work_dir), self._starting_point()
        if self._resume and self._load_from is None or self._resume == LATEST:
            return
        has_run = _periodic_checkpoints(self.work_dir) or any(folder.glob("best_*.pth"))
        if (has_run or (folder / "last_checkpoint").exists()) and not (
            resumes and Path(str(path)).resolve().is_relative_to(folder.resolve())
        ):
            raise UserError(f"{folder} holds an earlier run. Go on with it by --resume, or name another --work-dir.")

    def _refuse_tuning_what_is_frozen(self) -> None:
        """A learning rate for a frozen backbone would be passed over in silence."""
        model = self.model.module if is_model_wrapper(self.model) else self.model
        frozen = [
            name for name, module in model.named_modules() if hasattr(module, "refuse_tuning") and not module.learns
        ]
        paramwise = (self.cfg.get("optim_wrapper") or {}).get("paramwise_cfg") or {}
        for key, options in paramwise.get("custom_keys", {}).items():
            for name in frozen:
                if options.get("lr_mult") and f"{key}.".startswith(f"{name}."):
                    model.get_submodule(name).refuse_tuning(f"Or remove {key!r} from paramwise_cfg.custom_keys.")

    def train(self) -> torch.nn.Module:
        self._refuse_tuning_what_is_frozen()
        with ExitStack() as stack:
            refusal = None
            try:
                if is_main_process():
                    stack.enter_context(exclusive(Path(self.work_dir), "run"))
                    if not self._has_loaded:
                        self._refuse_another_run()
            except UserError as error:
                refusal = error
            if refusal := from_rank_0(refusal):
                raise refusal
            sweep(Path(self.work_dir))
            super().dump_config()
            self.register_hook(Rehearsal())
            return super().train()

    def load_or_resume(self) -> None:
        """Load rank 0's checkpoint on every rank. Another node may have no copy of it, or an older one."""
        if self._has_loaded:
            return
        path, resumes = from_rank_0(self._starting_point())
        if path is None:
            return
        load = self.resume if resumes else self.load_checkpoint
        if "://" in path:
            load(path)
        elif not from_rank_0(os.path.isfile(path)):
            raise UserError(f"The checkpoint {path} does not exist.")
        elif is_main_process():
            self._terms = read_checkpoint(path).get("meta", {}).get("terms")
            if self.world_size > 1:
                from_rank_0(Path(path).read_bytes())
            load(path)
        else:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "checkpoint.pth").write_bytes(from_rank_0(None))
                load(os.path.join(folder, "checkpoint.pth"))

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        """The rate is that of today's config at the checkpoint's step. mmengine would keep the old run's length."""
        schedulers, optimiser = self.param_schedulers or [], self.optim_wrapper
        is_by_step = isinstance(schedulers, list) and all(getattr(x, "by_epoch", True) is False for x in schedulers)
        if args or kwargs or not is_by_step or isinstance(optimiser, dict | OptimWrapperDict):
            super().resume(filename, *args, **kwargs)
            return
        at_step_0 = [{key: x for key, x in group.items() if key != "params"} for group in optimiser.param_groups]
        super().resume(filename, resume_param_scheduler=False)
        for group, settings in zip(optimiser.param_groups, at_step_0):
            group.update(settings)
        with warnings.catch_warnings(action="ignore"):  # that the optimiser has made no step
            for _ in range(self.iter):
                for scheduler in schedulers:
                    scheduler.step()
        has_ended = schedulers and max(scheduler.end for scheduler in schedulers) <= self.iter < self.max_iters
        if has_ended and not any(group["lr"] for group in optimiser.param_groups):
            raise UserError(
                f"The rate is 0 from step {self.iter} on. Raise the `end` in param_scheduler, or remove it."
            )

    def save_checkpoint(self, *args: Any, meta: dict | None = None, **kwargs: Any) -> None:
        terms = self._terms or ""
        for more in _teachers_terms(getattr(getattr(self._train_loop, "dataloader", None), "dataset", None)):
            terms = terms if more in terms else f"{terms}\n\n{more}".strip()
        super().save_checkpoint(*args, meta=(meta or {}) | ({"terms": terms} if terms else {}), **kwargs)
