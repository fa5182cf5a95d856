"""Finding images in folders, and naming their masks."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm", ".pgm"}
    | {".png", ".ppm", ".tif", ".tiff", ".webp"}
)
_CLUTTER = ("__MACOSX", "@eaDir")


def _raise(error: OSError) -> None:
    raise error


def list_files(folder: StrPath, suffixes: Collection[str]) -> list[Path]:
    """Those of these kinds in a folder tree, without hidden files and other clutter."""
    if not os.path.isdir(folder):
        raise UserError(f"{folder} is not a folder.")
    found: list[Path] = []
    seen, passed_over = set(), {*_CLUTTER, *(kind.folder.partition("/")[0] for kind in OUTPUT_FORMATS.values())}
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and name not in passed_over and os.path.realpath(Path(parent, name)) not in seen
        ]
        wanted = (name for name in sorted(files) if name[0] != "." and os.path.splitext(name)[1].lower() in suffixes)
        found += (Path(parent, name) for name in wanted)
    return found


def list_images(folder: StrPath) -> list[Path]:
    return list_files(folder, SUFFIXES)


def stem_of(relative_path: str) -> str:
    """What files pair by. macOS may store an accent as a separate character, and Windows has its own slash."""
    return unicodedata.normalize("NFC", os.path.splitext(relative_path.replace("\\", "/"))[0])


def mask_names(relative_paths: list[Path], taken: Iterable[str] = ()) -> list[str]:
    """A distinct PNG name for each image: `a/x.png` for `a/x.jpg`, or `a/x.jpg.png` where that would clash."""
    plain = [path.with_suffix(".png").as_posix() for path in relative_paths]
    # Names that differ only in case are one file on Windows and macOS.
    claims: dict[str, int] = defaultdict(int)
    for name in [*plain, *taken]:
        claims[name.casefold()] += 1
    names = []
    for path, name in zip(relative_paths, plain):
        if claims[name.casefold()] > 1:
            name, number = f"{path.as_posix()}.png", 1
            while name.casefold() in claims:
                number += 1
                name = f"{path.as_posix()}.{number}.png"
            claims[name.casefold()] = 1
        names.append(name)
    return names


def distinct_ends(folders: Sequence[StrPath]) -> list[str]:
    """The shortest ends of the paths that tell the folders apart."""
    paths = [Path(os.path.abspath(folder)).parts[1:] for folder in folders]
    names = []
    for length in range(1, max(map(len, paths)) + 2):
        names = ["/".join(parts[-length:]) for parts in paths]
        if len(set(names)) == len(set(paths)):
            break
    return names


def sample_name(sample: Any) -> str:
    """The name that our data sets give a sample. mmseg's own give only a path."""
    return sample.get("name") or Path(sample.get("img_path") or "").stem
