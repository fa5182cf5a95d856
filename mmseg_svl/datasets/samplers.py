"""Batches whose size is a total over all processes."""

from mmengine.dist import get_world_size
from mmengine.logging import print_log
from mmseg.registry import DATA_SAMPLERS
from torch.utils.data import BatchSampler, Sampler

from mmseg_svl.utils.errors import UserError


@DATA_SAMPLERS.register_module()
class TotalBatchSampler(BatchSampler):
    """Splits `batch_size` over the processes, so that a config trains the same way on any number of them.

    Args:
        sampler: Its owner fills this in.
        batch_size: Its owner fills this in.
    """

    def __init__(self, sampler: Sampler, batch_size: int) -> None:
        processes = get_world_size()
        if batch_size % processes:
            divisors = ", ".join(str(count) for count in range(1, batch_size + 1) if batch_size % count == 0)
            raise UserError(
                f"A batch of {batch_size} can't be split over {processes} processes. Use {divisors} processes, or "
                f"--cfg-options train_dataloader.batch_size={-(-batch_size // processes) * processes}."
            )
        super().__init__(sampler, batch_size // processes, drop_last=False)
        print_log(f"Batch: {batch_size} in all, {self.batch_size} on each of {processes} device(s).", "current")
