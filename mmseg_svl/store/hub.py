"""Asking the Hugging Face Hub for as little as can be, and always for the same revision."""

import atexit
import os
import shutil
import tempfile
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from mmseg_svl.utils.errors import first_line, refusing

# Those that the shipped models and configs were trained on.
_PINNED = {
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
_WEIGHTS = "model.safetensors"
_LONGEST_WAIT = 2_000_000  # seconds. A timeout that means "for ever" overflows as the Hub's client opens a connection


@cache
def _temporary_cache() -> str:
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="mmseg-svl-"), ignore_errors=True)
    return folder


def download_folder() -> str:
    """The Hub's cache or, where that can't be written, a folder that ends with the process."""
    try:
        os.makedirs(constants.HF_HUB_CACHE, exist_ok=True)
        with tempfile.TemporaryFile(dir=constants.HF_HUB_CACHE):
            return constants.HF_HUB_CACHE
    except OSError:
        return _temporary_cache()


def fetching(name: str) -> AbstractContextManager[None]:
    """Turn a failure to get pretrained weights into the steps to take."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    return refusing(
        lambda error: (
            f"Can't load the weights {name!r}: {first_line(error)}\n"
            "Check the name and the network. For gated weights, accept the licence on their Hugging Face page and "
            "run `hf auth login`. Or download them elsewhere, and give the local folder or file as the name."
        )
    )


def cached_snapshot(name: str, revision: str | None = None, marker: str = _WEIGHTS) -> Path | None:
    """The folder of a model whose weights have been downloaded. Its name is their revision."""
    for folder in (constants.HF_HUB_CACHE, download_folder()):
        if isinstance(file := try_to_load_from_cache(name, marker, folder, revision), str):
            return Path(file).parent
    return None


def hub_options(name: str, revision: str | None = None) -> dict[str, Any]:
    """For `from_pretrained` and its kin. With a commit as the revision, a cached file needs no network."""
    if os.path.exists(name):
        return {}
    revision = revision or _PINNED.get(name)
    if snapshot := cached_snapshot(name, revision):
        return {"revision": snapshot.name, "cache_dir": str(snapshot.parents[2])}
    return {"revision": revision, "cache_dir": download_folder()}


def weights_file(name: str, revision: str | None = None) -> Path:
    """The safetensors file of a local folder or a Hub id."""
    with fetching(name):
        options = hub_options(name, revision)
        return Path(hf_hub_download(name, _WEIGHTS, **options)) if options else Path(name, _WEIGHTS)
