"""The programs: argument parsing and printing. Only they may change the settings of the whole process."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# torch reads this once. Without huge pages, a sixth of a training step on a CPU goes to page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# NumPy's idle threads would spin through our first tenth of a second.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
_MALLOC_OPTIONS = {-1: -1, -4: 0}  # M_TRIM_THRESHOLD: never, and M_MMAP_MAX: none


@contextmanager
def loading() -> Iterator[None]:
    """mmseg's objects all stay, so collecting among them only costs time: a quarter of the import's."""
    is_first = "mmseg" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
            atexit.register(gc.unfreeze)  # or triton's bindings report what is still frozen as leaked
        gc.enable()


def keep_freed_memory() -> None:
    """For training. glibc would give each large tensor back to the system, for the next step to fault in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
