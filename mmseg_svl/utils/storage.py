"""Where files go, and how they get there whole."""

import hashlib
import json
import os
import re
import shutil
import socket
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mmseg_svl.utils.errors import UserError, name_some

LOCK = ".mmseg-svl.lock"
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_ABANDONED_AFTER = 3600  # seconds after which another machine's partial file is that of a killed process
StrPath = str | os.PathLike[str]


def cache_folder(name: str) -> Path:
    import platformdirs  # like psutil and filelock: at the top, they would slow `evaluate` by a tenth

    return Path(os.environ.get("MMSEG_SVL_CACHE") or platformdirs.user_cache_dir("mmseg_svl")) / name


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def _partial(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    unique = f"{threading.get_ident()}-{zlib.crc32(os.fsencode(target.name))}"
    partial = target.with_name(f".partial-{_HOST}-{os.getpid()}-{unique}{target.suffix[:8]}")
    try:
        yield partial
    finally:
        _remove(partial)


@contextmanager
def atomic_path(target: StrPath) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder to. It becomes `target` only if the block ends well."""
    with _partial(Path(target)) as partial:
        yield partial
        os.replace(partial, target)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A hidden folder for files that may be too large for the system's own. `sweep` removes it after a kill."""
    with _partial(folder / "scratch") as scratch:
        scratch.mkdir()
        yield scratch


def sweep(folder: Path, everything: bool = False) -> None:
    """Remove what killed writers left. `everything` is for a folder in which nobody else can be writing."""
    for partial in folder.glob(".partial-*"):
        import psutil

        local = re.match(rf"\.partial-{_HOST}-(\d+)-", partial.name)
        with suppress(OSError):
            is_old = time.time() - partial.stat().st_mtime > _ABANDONED_AFTER
            if everything or (not psutil.pid_exists(int(local[1])) if local else is_old):
                _remove(partial)


def write_texts(texts: dict[Path, str]) -> None:
    """Write files that belong together. None is replaced before all are whole, and old never stands beside new."""
    with ExitStack() as stack:
        for target, text in texts.items():
            sweep(target.parent)
            # File names that are not valid UTF-8 reach us as surrogates.
            stack.enter_context(atomic_path(target)).write_bytes(text.encode(errors="backslashreplace"))
        for target in list(texts)[:-1]:  # the last one is the first to be replaced
            target.unlink(missing_ok=True)


def write_text(target: StrPath, text: str) -> None:
    write_texts({Path(target): text})


@contextmanager
def exclusive(folder: Path, job: str) -> Iterator[None]:
    """Hold a folder for one job at a time. The lock ends with its process, however that ends."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout as error:
        raise UserError(f"Another {job} is writing to {folder}. Wait for it, or choose another folder.") from error
    with lock:
        yield


def digest_of(file: StrPath) -> str:
    with open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def stamp_of(file: StrPath) -> list[int]:
    """It changes whenever the content does. A copy that keeps the date still gets another ctime."""
    status = os.stat(file)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def remembered(what: object, files: Iterable[StrPath], compute: Callable[[], Any]) -> Any:
    """The JSON that `compute` makes of these files, from the cache while they are unchanged.

    Of several processes that ask at once, one computes.
    """
    from filelock import FileLock

    key = hashlib.sha256(ascii(what).encode())
    for file in files:
        with suppress(OSError):  # `compute` names it
            key.update(ascii((os.path.abspath(file), stamp_of(file))).encode())
    record = cache_folder("sets") / f"{key.hexdigest()}.json"
    with ExitStack() as stack:
        with suppress(OSError, ValueError):  # the cache only saves time
            record.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(record.with_suffix(".lock")))
            return json.loads(record.read_bytes())
        text = json.dumps(compute())
        with suppress(OSError):
            write_text(record, text)
        return json.loads(text)


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(name != LOCK for name in os.listdir(folder))):
        raise UserError(f"{folder} already exists. Choose a new or empty folder.")


def check_outputs(outputs: Iterable[Path | None], folders: Iterable[StrPath | None], suffixes: Iterable[str]) -> None:
    """Refuse an output that is an input folder, or that is or would become one of the files which are read there."""
    inputs, kinds = [Path(folder).resolve() for folder in folders if folder], tuple(suffixes)

    def is_input(path: Path) -> bool:
        return path in inputs or (path.name.lower().endswith(kinds) and any(map(path.is_relative_to, inputs)))

    # Both the link and what it points to: data sets are often folders of links.
    if clashes := [x for x in outputs if x and (is_input(x.resolve()) or is_input(x.parent.resolve() / x.name))]:
        raise UserError(f"{name_some(clashes)} is among the inputs. Choose another place for it.")
