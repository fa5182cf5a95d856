"""Settings that torch reads once, so this module is imported before it."""

import os

# Large tensors in huge pages. Without them, a sixth of a training step on a CPU goes to page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
