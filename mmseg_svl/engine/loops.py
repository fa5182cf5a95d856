"""mmengine's loops, mended."""

from collections.abc import Iterator
from typing import Any

import torch
from mmengine.dist import broadcast
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop, Runner, ValLoop
from mmseg.registry import LOOPS

from mmseg_svl.engine.batches import batches_from, seed_cpu, seed_for
from mmseg_svl.utils.errors import UserError


class _SeededSteps:
    """Every step is seeded on its own, so that a resumed run ends as a whole one does.

    It resumes without loading the finished batches, and stops before any hook sees a loss that is not finite.

    Args:
        runner: Its owner fills this in.
        dataloader: Its owner fills this in.
    """

    runner: Runner
    dataloader: Any
    _iter: int
    _pending: Any = None

    def _build_loader(self, runner: Runner, loader: Any) -> Any:
        self._ranks_differ, self._first_seed = runner._randomness_cfg.get("diff_rank_seed", False), runner.seed
        return runner.build_dataloader(loader, seed=runner.seed, diff_rank_seed=self._ranks_differ)

    def _batches(self, stop: int | None = None) -> Iterator[Any]:
        sampler = getattr(self.dataloader.batch_sampler, "sampler", self.dataloader.sampler)
        # Resuming brings back the run's own seed, after the sampler was built with another.
        if not self._ranks_differ and getattr(sampler, "seed", None) == self._first_seed:
            sampler.seed = self.runner.seed
        stop = stop or self.runner.max_iters
        batches = batches_from(self.dataloader, self._iter, stop, self.runner.seed, self.runner.rank)
        for hook in self.runner.hooks:
            batches = hook.read_ahead(batches) if hasattr(hook, "read_ahead") else batches
        return batches

    def _on_the_host(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """On a GPU, the losses of the step before. Waiting for these would leave it idle while the next step starts."""
        if not any(getattr(value, "is_cuda", False) for value in outputs.values()):
            return outputs
        copies = {
            key: x.detach().to("cpu", non_blocking=True) if torch.is_tensor(x) else x for key, x in outputs.items()
        }
        earlier, self._pending = self._pending, (copies, torch.cuda.current_stream().record_event())
        copies, arrival = earlier if earlier and self._iter + 1 < self.runner.max_iters else self._pending
        arrival.synchronize()
        return copies

    def _step(self, index: int, data_batch: Any) -> None:
        seed_cpu(seed := seed_for(self.runner.seed, self.runner.rank, self._iter, 1))
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
        self.runner.call_hook("before_train_iter", batch_idx=index, data_batch=data_batch)
        outputs = self._on_the_host(self.runner.model.train_step(data_batch, optim_wrapper=self.runner.optim_wrapper))
        if not torch.as_tensor(outputs.get("loss", 0)).isfinite().all():
            raise UserError(
                f"The loss is not finite by step {self._iter + 1}. Lower the learning rate, or avoid float16."
            )
        self.runner.call_hook("after_train_iter", batch_idx=index, data_batch=data_batch, outputs=outputs)
        self._iter += 1


@LOOPS.register_module()
class ShadowEpochLoop(_SeededSteps, EpochBasedTrainLoop):
    """What `ShadowRunner` runs for an `EpochBasedTrainLoop`. It also resumes in the middle of an epoch."""

    def __init__(self, runner: Runner, dataloader: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(dataloader, dict) and dataloader["sampler"].get("type") == "InfiniteSampler":
            dataloader = {**dataloader, "sampler": {**dataloader["sampler"], "type": "DefaultSampler"}}
        super().__init__(runner, self._build_loader(runner, dataloader), *args, **kwargs)

    def run_epoch(self) -> None:
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        for batch in self._batches((self._epoch + 1) * len(self.dataloader)):
            self._step(self._iter % len(self.dataloader), batch)
        self.runner.call_hook("after_train_epoch")
        self._epoch += 1


@LOOPS.register_module()
class ShadowTrainLoop(_SeededSteps, IterBasedTrainLoop):
    """mmengine's loop over steps, which here resumes at once and exactly."""

    def __init__(self, runner: Runner, dataloader: Any, *args: Any, **kwargs: Any) -> None:
        dataloader = self._build_loader(runner, dataloader)
        # The base class starts reading at once, before the step to resume at is known. It gets nothing to read.
        super().__init__(runner, torch.utils.data.DataLoader(dataloader.dataset, sampler=[]), *args, **kwargs)
        self.dataloader = dataloader

    def _validate_if_due(self) -> None:
        self._decide_current_val_interval()
        is_due = self._iter % self.val_interval == 0 or self._iter == self._max_iters
        if self.runner.val_loop is not None and self._iter >= max(1, self.val_begin) and is_due:
            self.runner.val_loop.run()

    def run(self) -> Any:
        self.runner.call_hook("before_train")
        self.runner.call_hook("before_train_epoch")
        self._validate_if_due()  # a step's checkpoint is written before its validation, which may have been cut short
        batches = self._batches()
        while self._iter < self._max_iters and not self.stop_training:
            self.runner.model.train()
            self.run_iter(next(batches))
            self._validate_if_due()
        self.runner.call_hook("after_train_epoch")
        self.runner.call_hook("after_train")
        return self.runner.model

    def run_iter(self, data_batch: Any) -> None:
        self._step(self._iter, data_batch)


@LOOPS.register_module()
class ShadowValLoop(ValLoop):
    """Validates with rank 0's batch-norm statistics, which are the ones that a checkpoint holds."""

    def run(self) -> dict:
        for buffer in self.runner.model.buffers():
            broadcast(buffer)
        return super().run()
