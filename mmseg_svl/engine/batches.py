"""Training batches that depend only on the seed, the rank and the step, so that a run can start at any step."""

import random
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from mmseg_svl.utils.errors import UserError

_OPTIONS = ("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn", "prefetch_factor")


def seed_for(*key: int) -> int:
    return int(np.random.SeedSequence(key).generate_state(1)[0])


def seed_cpu(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


class _Seeded(Dataset):
    """Loads a whole batch under its own seed, whichever worker gets it."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def __getitem__(self, key: tuple[int, list[int]]) -> list[Any]:
        seed, indices = key
        seed_cpu(seed)
        return [self.dataset[index] for index in indices]


def _index_batches(loader: DataLoader) -> Iterator[list[int]]:
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    for epoch in count():
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        batch = None
        for batch in loader.batch_sampler:
            yield batch
        if batch is None:
            raise UserError("The training set doesn't fill one batch.")


def batches_from(loader: DataLoader, start: int, stop: int, seed: int, rank: int) -> Iterator[Any]:
    """What `loader` gives for those steps. The steps before cost their indices alone."""
    steps = islice(enumerate(_index_batches(loader)), start, stop)
    keys = ((seed_for(seed, rank, step, 0), indices) for step, indices in steps)
    options = {name: getattr(loader, name) for name in _OPTIONS}
    return iter(DataLoader(_Seeded(loader.dataset), batch_size=None, sampler=keys, **options))
