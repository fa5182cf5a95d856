"""mmengine's loops, mended."""

import math
from typing import Any

import torch
from mmengine.dist import broadcast
from mmengine.runner import IterBasedTrainLoop, Runner, ValLoop
from mmengine.runner.loops import _InfiniteDataloaderIterator
from mmseg.registry import LOOPS

from mmseg_svl.errors import UserError


class _ResumingIterator:
    """Answers the loop's replay of finished steps with nothing, and then starts at the right batch."""

    def __init__(self, dataloader: Any, finished: int) -> None:
        self.replays = finished if hasattr(dataloader.batch_sampler, "skip") else 0
        if self.replays:
            dataloader.batch_sampler.skip(finished)
        self.batches = _InfiniteDataloaderIterator(dataloader)

    def skip_iter(self, steps: int) -> None:
        """The onedl fork's loop replays with one call."""
        for _ in range(steps):
            next(self)

    def __next__(self) -> Any:
        self.replays -= 1
        return None if self.replays >= 0 else next(self.batches)


@LOOPS.register_module()
class ShadowTrainLoop(IterBasedTrainLoop):
    """Resumes without loading the finished batches again, and stops when the loss is not finite."""

    def __init__(self, runner: Runner, dataloader: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(dataloader, dict):
            diff_rank_seed = runner._randomness_cfg.get("diff_rank_seed", False)
            dataloader = runner.build_dataloader(dataloader, seed=runner.seed, diff_rank_seed=diff_rank_seed)
        # The base class starts reading at once, before the step to resume at is known. It gets nothing to read.
        super().__init__(runner, torch.utils.data.DataLoader(dataloader.dataset, sampler=[]), *args, **kwargs)
        self.dataloader = dataloader

    def run(self) -> Any:
        self.dataloader_iterator = _ResumingIterator(self.dataloader, self._iter)
        return super().run()

    def run_iter(self, data_batch: Any) -> None:
        super().run_iter(data_batch)
        loss = self.runner.message_hub.log_scalars.get("train/loss")
        if loss is not None and not math.isfinite(loss.current()):
            raise UserError(f"The loss is not finite at step {self._iter}. Lower the learning rate, or avoid float16.")


@LOOPS.register_module()
class ShadowValLoop(ValLoop):
    """Validates with rank 0's batch-norm statistics, which are the ones that a checkpoint holds."""

    def run(self) -> dict:
        for buffer in self.runner.model.buffers():
            broadcast(buffer)
        return super().run()
