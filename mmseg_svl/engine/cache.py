"""A disk cache of a frozen backbone's tokens, keyed on its input."""

import hashlib
import logging
import os
import shutil
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from filelock import FileLock
from mmengine.logging import print_log
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import atomic_path, sweep

_FORMAT = 2
_KEEP_FREE = 2 * 10**9  # bytes of the disk that are left for checkpoints

Entry = dict[str, Tensor]


class Lookup(NamedTuple):
    files: list[Path]  # for each image of a batch
    entries: dict[int, Entry]


def pack(tokens: Tensor, bits: int) -> Entry:
    """Round one image's layers×tokens×channels. In 8 bits, tokens and channels both have scales, for outliers."""
    if bits == 16:
        return {"tokens": tokens.bfloat16()}
    token_scale = tokens.square().mean(2, keepdim=True).sqrt().clamp(min=1e-12)
    levelled = tokens / token_scale
    channel_scale = levelled.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
    codes = (levelled / channel_scale).round().to(torch.int8)
    return {"tokens": codes, "token_scale": token_scale, "channel_scale": channel_scale}


def unpack(entry: Entry, out: Tensor) -> None:
    entry = {name: tensor.to(out.device, non_blocking=True) for name, tensor in entry.items()}
    out.copy_(entry["tokens"])
    if "token_scale" in entry:
        out.mul_(entry["token_scale"]).mul_(entry["channel_scale"])


def _checksum(entry: Entry) -> Tensor:
    total = 0
    for name, tensor in sorted(entry.items()):
        total = zlib.crc32(
            tensor.view(torch.uint8).numpy(), zlib.crc32(f"{name}{tensor.dtype}{tensor.shape}".encode(), total)
        )
    return torch.tensor(total)


def _read(file: Path) -> Entry | None:
    if not os.path.exists(file):
        return None
    with suppress(OSError, SafetensorError, KeyError):
        entry = load_file(file)
        if torch.equal(entry.pop("checksum"), _checksum(entry)):
            return entry
    print_log(f"{file} is damaged, and is computed again.", "current", logging.WARNING)
    with suppress(OSError):
        file.unlink()
    return None


class FeatureCache:
    """One file for each input image. Any number of processes may share the folder.

    Args:
        identity: A hash of the backbone's weights, settings and layers.
        budget: The most bytes that the folder may hold. What doesn't fit is computed every time.
        patience: After this many misses with hardly a hit, the inputs evidently never repeat, and writing stops.
    """

    def __init__(self, folder: Path, identity: str, bits: int, budget: float, patience: int) -> None:
        self.folder, self.identity, self.bits, self.budget, self.patience = folder, identity, bits, budget, patience
        self.hits = self.misses = 0
        self.writing = True
        self.ahead: Lookup | None = None  # of the next call's images, if another thread has made it
        self._ledger, self._lock = folder / "bytes", FileLock(folder / "lock")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with self._lock:
                self._ledger.write_text(str(self._sweep()))
        except OSError as error:
            self._stop_writing(str(error))

    def _sweep(self) -> int:
        """Remove what killed writers left, and return the size of the entries."""
        sweep(self.folder)
        return sum(file.stat().st_size for file in self.folder.glob("[!.]*.safetensors"))

    def _stop_writing(self, reason: str) -> None:
        self.writing = False
        print_log(f"The feature cache takes no new entries ({reason}). The rest is computed at each step.", "current")

    def _reserve(self, size: int) -> bool:
        with self._lock:
            recorded = self._ledger.read_text()
            used = size + (int(recorded) if recorded else self._sweep())
            if used <= self.budget:
                self._ledger.write_text(str(used))
        return used <= self.budget

    def _write(self, file: Path, entry: Entry) -> None:
        size = sum(tensor.nbytes for tensor in entry.values()) + 512  # and the header
        try:
            if self.misses > self.patience and self.hits < self.misses / 50:
                self._stop_writing("the inputs don't repeat")
            elif shutil.disk_usage(self.folder).free < size + _KEEP_FREE:
                self._stop_writing("the disk is nearly full")
            elif not self._reserve(size):
                self._stop_writing(f"{self.folder} has reached its budget of {self.budget / 1e9:g} GB")
            else:
                entry = {name: tensor.cpu().contiguous() for name, tensor in entry.items()}
                with atomic_path(file) as partial:
                    save_file(entry | {"checksum": _checksum(entry)}, partial)
        except (OSError, SafetensorError) as error:
            self._stop_writing(str(error))

    def look_up(self, images: Iterable[Tensor], how: object, pinned: bool = False) -> Lookup:
        """`how` is all else that the tokens of these images depend on. Any thread may call it."""
        lookup = Lookup([], {})
        for index, image in enumerate(images):
            digest = hashlib.sha256(repr((_FORMAT, self.identity, self.bits, how, image.dtype, image.shape)).encode())
            digest.update(image.contiguous().numpy())
            lookup.files.append(file := self.folder / f"{digest.hexdigest()}.safetensors")
            if entry := _read(file):
                lookup.entries[index] = {name: x.pin_memory() for name, x in entry.items()} if pinned else entry
        return lookup

    def __call__(self, pixels: Tensor, encode: Callable[[Tensor], list[Tensor]], dtype: torch.dtype) -> list[Tensor]:
        """What `encode(pixels)` gives, rounded. A miss is rounded just as a hit is."""
        (files, entries), self.ahead = (
            self.ahead or self.look_up(pixels.float().cpu(), (dtype, pixels.device.type)),
            None,
        )
        # The steps since it was looked up may have written it.
        entries |= {index: entry for index, file in enumerate(files) if index not in entries and (entry := _read(file))}
        missing = [index for index in range(len(files)) if index not in entries]
        self.hits, self.misses = self.hits + len(entries), self.misses + len(missing)
        # A CPU is no slower on one image at a time, and then no bit depends on which others were missed with it.
        for group in [missing] if missing and not pixels.is_cpu else [[index] for index in missing]:
            for index, tokens in zip(group, torch.stack(encode(pixels[group]), dim=1)):
                if not tokens.sum().isfinite():
                    raise UserError("The backbone's output is not finite. Its weights may be damaged.")
                entries[index] = pack(tokens, self.bits)
                if self.writing:
                    self._write(files[index], entries[index])
        layers, *shape = entries[0]["tokens"].shape
        result = torch.empty(layers, len(files), *shape, device=pixels.device)
        for index, entry in entries.items():
            unpack(entry, result[:, index])
        return list(result)
