"""The semantic reference t, which equation 2 projects."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.logging import print_log
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.svl.prompts import SHADOW_PHRASES, TEMPLATES
from mmseg_svl.models.svl.text_encoders import encode_prompts
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import atomic_path, cache_folder


def _hash(value: object) -> bytes:
    return hashlib.sha256(repr(value).encode()).digest()


def _stamps(name: str | None) -> list[tuple[str, int, int]]:
    """What tells the local files of an encoder from a later copy at the same path."""
    if not name:
        return []
    path = Path(name.removeprefix("local-dir:"))
    files = sorted(path.iterdir()) if path.is_dir() else [path] if path.is_file() else []
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


@MODELS.register_module()
class TextReference(BaseModule):
    """The normalised mean of the normalised embeddings of every phrase in every template.

    The encoder runs when training starts, unless the vector is cached on disk. Checkpoints hold the vector.

    Args:
        width: The length of the embeddings.
        library: `"open_clip"` or `"transformers"`.
        name: The model's name in that library, or a local folder (for open_clip, `local-dir:PATH`).
            A model folder has none, and its vector comes with its weights.
        pretrained: open_clip's tag, or a local file of weights.
        phrases: What is to be found, in a few wordings.
        templates: Sentences that each phrase is set in, at `{}`.
    """

    vector: Tensor
    prompt_hash: Tensor

    def __init__(
        self,
        width: int,
        library: str = "transformers",
        name: str | None = None,
        pretrained: str | None = None,
        phrases: Sequence[str] | str = SHADOW_PHRASES,
        templates: Sequence[str] = TEMPLATES,
    ) -> None:
        super().__init__()
        self.library, self.name, self.width, self.pretrained = library, name, width, pretrained
        phrases = [phrases] if isinstance(phrases, str) else phrases
        self.prompts = [template.replace("{}", phrase) for phrase in phrases for template in templates]
        self.register_buffer("vector", torch.zeros(width))
        self.register_buffer("prompt_hash", torch.tensor(list(_hash(self.prompts)), dtype=torch.uint8))
        self._is_set = False

    def init_weights(self) -> None:
        if self.name is None:
            return
        key = _hash((self.library, self.name, self.pretrained, _stamps(self.name), _stamps(self.pretrained)))
        file = cache_folder("text") / f"{_hash((key, self.prompts)).hex()}.npy"
        try:
            vector = torch.from_numpy(np.load(file))
        except (OSError, ValueError, EOFError):
            embeddings = encode_prompts(self.library, self.name, self.pretrained, self.prompts)
            vector = F.normalize(F.normalize(embeddings, dim=1).mean(0), dim=0)
            with suppress(OSError), atomic_path(file) as partial:  # the cache only saves time
                np.save(partial, vector.numpy())
        if len(vector) != self.width:
            raise UserError(f"{self.name} gives vectors of {len(vector)} numbers. Set the text's width to that.")
        self.vector.copy_(vector)
        self._is_set = self._is_init = True

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        saved_hash, vector = state_dict.get(prefix + "prompt_hash"), state_dict.get(prefix + "vector")
        if saved_hash is None or vector is None or vector.shape != self.vector.shape:
            return  # the head decides whether that is an error
        if not torch.equal(saved_hash.cpu(), self.prompt_hash.cpu()):
            if self.name is None:
                raise UserError("The weights were made with other prompts, and there is no text encoder for these.")
            print_log("The checkpoint was trained with other prompts. Using this config's.", "current")
            self.init_weights()  # testing doesn't call it
            return
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
        self._is_set = bool(vector.any())

    def forward(self) -> Tensor:
        if not self._is_set:
            raise UserError("The text vector is not set. Load a checkpoint, or call init_weights() before training.")
        return self.vector


@MODELS.register_module()
class LearnedReference(nn.Module):
    """A trained token in place of the text (table 4, T4).

    Args:
        width: The length of the vector.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.token = nn.Parameter(F.normalize(torch.randn(width), dim=0))

    def forward(self) -> Tensor:
        return self.token
