"""The programs: argument parsing and printing. Only they may change the settings of the whole process."""

import os

# torch reads this once. Without huge pages, a sixth of a training step on a CPU goes to page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# NumPy's idle threads would spin through our first tenth of a second.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
