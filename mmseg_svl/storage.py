"""Where files go, and how they get there whole."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from mmseg_svl.errors import UserError

StrPath = str | os.PathLike[str]


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("MMSEG_SVL_CACHE") or platformdirs.user_cache_dir("mmseg_svl")) / name


@contextmanager
def atomic_path(target: StrPath) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder to. It becomes `target` only if the block ends well."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{os.getpid()}-{threading.get_ident()}{target.suffix}")
    try:
        yield partial
        os.replace(partial, target)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def write_text(target: StrPath, text: str) -> None:
    with atomic_path(target) as partial:
        # File names that are not valid UTF-8 reach us as surrogates.
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def config_folder() -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists. Choose a new or empty folder.")
