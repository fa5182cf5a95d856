"""Finding images in folders, and pairing folders by stem."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.storage import StrPath

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm", ".pgm"}
    | {".png", ".ppm", ".tif", ".tiff", ".webp"}
)
_PASSED_OVER = {"__MACOSX", "@eaDir", *(kind.folder for kind in OUTPUT_FORMATS.values())}
_MASK_SUFFIXES = ("_mask", "_gt", "-mask", "-gt")


class Pair(NamedTuple):
    name: str
    image: Path
    mask: Path


def _raise(error: OSError) -> None:
    raise error


def list_images(folder: StrPath) -> list[Path]:
    """The images in a folder tree, without hidden files and other clutter."""
    if not os.path.isdir(folder):
        raise UserError(f"{folder} is not a folder.")
    found: list[Path] = []
    seen = set()
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and name not in _PASSED_OVER and os.path.realpath(Path(parent, name)) not in seen
        ]
        wanted = (name for name in sorted(files) if name[0] != "." and os.path.splitext(name)[1].lower() in SUFFIXES)
        found += (Path(parent, name) for name in wanted)
    return found


def by_stem(folder: StrPath) -> dict[str, Path]:
    """The images of a folder tree under their relative paths without extension."""
    groups = defaultdict(list)
    prefix = len(Path(folder).parts)
    for path in list_images(folder):
        # macOS may store an accent as a separate character.
        groups[unicodedata.normalize("NFC", os.path.splitext("/".join(path.parts[prefix:]))[0])].append(path)
    if not groups:
        raise UserError(f"{folder} holds no images.")
    if twins := [path for paths in groups.values() if len(paths) > 1 for path in paths]:
        raise UserError(f"Files pair by stem, and these share one: {name_some(twins)}. Rename or remove one of each.")
    return {stem: groups[stem][0] for stem in sorted(groups)}


def _without_suffix(files: dict[str, Path]) -> dict[str, Path]:
    for suffix in _MASK_SUFFIXES:
        if all(stem.lower().endswith(suffix) for stem in files):
            return dict(sorted((stem[: -len(suffix)], path) for stem, path in files.items()))
    return files


def by_shared_stem(folders: Iterable[StrPath]) -> list[dict[str, Path]]:
    """`by_stem` of each folder. Where they differ, an ending such as `_mask` throughout a folder is left out."""
    listings = list(map(by_stem, folders))
    return listings if all(x.keys() == listings[0].keys() for x in listings) else list(map(_without_suffix, listings))


def unpaired(first: dict[str, Path], second: dict[str, Path]) -> list[Path]:
    return [path for stem, path in first.items() if stem not in second]


def match_folders(folders: Sequence[StrPath]) -> list[dict[str, Path]]:
    """`by_stem` of each folder, once it is certain that they all hold the same stems."""
    listings = list(zip(folders, by_shared_stem(folders)))
    first_folder, first = listings[0]
    problems = []
    for folder, files in listings[1:]:
        if missing := unpaired(first, files):
            problems.append(f"{folder} has no file for {name_some(missing)}.")
        if extra := unpaired(files, first):
            problems.append(f"{first_folder} has no file for {name_some(extra)}.")
    if problems:
        raise UserError("\n".join(problems) + " Files pair by stem: add what is missing or remove what is left over.")
    return [files for _, files in listings]


def pair_folders(images: StrPath, masks: StrPath) -> list[Pair]:
    image_files, mask_files = match_folders([images, masks])
    return [Pair(stem, path, mask_files[stem]) for stem, path in image_files.items()]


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
