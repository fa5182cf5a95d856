"""A thin graph is an int8 graph without the frozen backbone's matrices. They are made from its weights on first use.

The recipe file holds each matrix's two scales. Its metadata says which tensor of the backbone the matrix comes from,
and which adapter is added to it.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save, save_file

from mmseg_svl.store.folder import THIN_RECIPE, WEIGHTS, ModelFolder
from mmseg_svl.utils.errors import UserError, first_line, refusing
from mmseg_svl.utils.storage import atomic_path, cache_folder, digest_of, stamp_of, sweep

_SOURCES = "sources"


class Source(msgspec.Struct):
    tensor: str  # in the backbone's file
    digest: str  # of that tensor
    adapter: str | None = None  # in the model's weights, where it ends in `up` and `down`


def tensor_digest(tensor: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(tensor, np.float32)).hexdigest()


def read_tensor(file: Path, name: str) -> np.ndarray:
    """A file that stayed open would keep every page that was read in memory."""
    with safe_open(file, "numpy") as tensors:
        return tensors.get_tensor(name).astype(np.float32)


def write_recipe(file: Path, sources: dict[str, Source], scales: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    """`scales` are the factors of each matrix's rows, and the quantisation steps of its columns."""
    tensors = {f"{name}.{key}": x for name, pair in scales.items() for key, x in zip(("rows", "columns"), pair)}
    file.write_bytes(save(tensors, {_SOURCES: msgspec.json.encode(sources).decode()}))


def _sources(folder: ModelFolder) -> dict[str, Source]:
    file = folder.file(THIN_RECIPE)
    with refusing(lambda error: f"{file} is damaged: {first_line(error)}"), safe_open(file, "numpy") as recipe:
        return msgspec.json.decode((recipe.metadata() or {})[_SOURCES], type=dict[str, Source])


def make_matrices(folder: ModelFolder, backbone: Path) -> dict[str, np.ndarray]:
    matrices, fix = {}, "The backbone must be a folder in the format that the model was trained with."
    with refusing(lambda error: f"{folder.path} can't be put together with {backbone}: {first_line(error)}\n{fix}"):
        scales, learned = load_file(folder.file(THIN_RECIPE)), load_file(folder.file(WEIGHTS))
        for name, source in _sources(folder).items():
            if tensor_digest(weight := read_tensor(backbone, source.tensor)) != source.digest:
                raise UserError(f"{folder.path} was trained on another backbone than {backbone}, or that is damaged.")
            if source.adapter:
                weight += learned[source.adapter + "up"] @ learned[source.adapter + "down"]
            steps = weight.T * scales[f"{name}.rows"][:, None] / scales[f"{name}.columns"]
            matrices[name] = np.rint(steps).astype(np.int8, order="C")
    return matrices


def cached_matrices(folder: ModelFolder) -> dict[str, np.ndarray]:
    """Once they are cached, a start needs neither the Hub's client nor the backbone's file."""
    backbone = folder.segmentor_config()["backbone"]
    name = os.path.expanduser(backbone["name"])
    place = stamp_of(local) if (local := Path(name, WEIGHTS)).is_file() else name
    key = hashlib.sha256(ascii((folder.identity(), digest_of(folder.file(THIN_RECIPE)), place)).encode())
    file = cache_folder("matrices") / f"{key.hexdigest()}.safetensors"
    with suppress(OSError, SafetensorError):  # the cache only saves time
        return load_file(file)
    from mmseg_svl.store.hub import weights_file  # slow to import

    matrices = make_matrices(folder, weights_file(name, backbone["revision"]))
    sweep(file.parent)
    with suppress(OSError, SafetensorError), atomic_path(file) as partial:
        save_file(matrices, partial)
    return matrices
