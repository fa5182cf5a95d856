"""Threads for work that releases the GIL: decoding, the CRF and encoding."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from mmseg_svl.utils.errors import UserError, attempt

MAX_WORKERS = 16


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int | None = None,
    ahead: int = 1,
    start: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """An ordered map that, unlike `Executor.map`, holds only `ahead` items per thread in memory."""
    workers = workers or min(usable_cores(), MAX_WORKERS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers, initializer=start) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers * ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def attempt_each[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result | UserError]:
    """For work on many files. One that fails gives its error, and the others go on."""
    return thread_map(lambda item: attempt(work, item), items, ahead=64)
