"""Loading that fails loudly."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.model import BaseModule

from mmseg_svl.utils.errors import UserError, name_some, refusing
from mmseg_svl.utils.storage import StrPath


class StrictLoading(BaseModule):
    """Refuses a checkpoint that doesn't fit. mmengine only warns, and would leave random weights in place."""

    allow_partial = False

    # mmengine's loader bypasses load_state_dict, but calls this on every module.
    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        if not self.allow_partial:
            own = {prefix + key: value for key, value in self.state_dict().items()}
            shared = own.keys() & state_dict.keys()
            problems = {
                "missing": [key for key in own if key not in shared and "num_batches_tracked" not in key],
                "unexpected": [key for key in state_dict if key.startswith(prefix) and key not in own],
                "of another shape": sorted(key for key in shared if own[key].shape != state_dict[key].shape),
            }
            if found := [f"{kind}: {name_some(keys, 3)}" for kind, keys in problems.items() if keys]:
                raise UserError(
                    f"The weights don't fit this {type(self).__name__} ({'; '.join(found)}). "
                    "Use the config that they were trained with, or set allow_partial=True on this part."
                )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without its progress bar, or its report of unused weights. Callers check for missing ones."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def read_tensors(path: StrPath) -> dict[str, torch.Tensor]:
    """A `torch.save` file of named tensors, read without running any code from it."""
    if not os.path.exists(path):
        raise UserError(f"{path} does not exist.")
    with refusing(lambda _: f"{path} is not a PyTorch file of plain tensors, or is damaged."):
        state = torch.load(path, map_location="cpu", weights_only=True)
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise UserError(f"{path} holds something other than named tensors.")
    return state
