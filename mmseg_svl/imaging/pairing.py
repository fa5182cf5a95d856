"""Pairing images, masks and predictions by stem."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mmseg_svl.imaging.folders import list_images, stem_of
from mmseg_svl.imaging.label_files import read_labels
from mmseg_svl.imaging.outlines import Outlines
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.storage import StrPath

_MASK_SUFFIXES = ("_mask", "_gt", "-mask", "-gt")

MaskFile = Path | Outlines


class Pair(NamedTuple):
    name: str
    image: Path
    mask: MaskFile


def _one_for_each[File](files: Iterable[tuple[str, File]], source: StrPath) -> dict[str, File]:
    groups = defaultdict(list)
    for stem, file in files:
        groups[stem].append(file)
    if not groups:
        raise UserError(f"{source} holds no images.")
    if twins := [file for group in groups.values() if len(group) > 1 for file in group]:
        raise UserError(f"Files pair by stem, and these share one: {name_some(twins)}. Rename or remove one of each.")
    return {stem: groups[stem][0] for stem in sorted(groups)}


def by_stem(folder: StrPath) -> dict[str, Path]:
    """The images of a folder tree under their relative paths without extension."""
    prefix = len(Path(folder).parts)
    return _one_for_each(((stem_of("/".join(path.parts[prefix:])), path) for path in list_images(folder)), folder)


def _without_suffix[File](files: dict[str, File]) -> dict[str, File]:
    for suffix in _MASK_SUFFIXES:
        if all(stem.lower().endswith(suffix) for stem in files):
            return {stem[: -len(suffix)]: files[stem] for stem in sorted(files, key=lambda x: x[: -len(suffix)])}
    return files


def _endings(path: str) -> list[str]:
    """The longest first."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _fitted(labelled: list[tuple[str, Outlines]], stems: Collection[str]) -> Iterable[tuple[str, Outlines]]:
    """A tool may name an image from another folder than ours. It is the one whose path ends most alike, if one does."""
    ending_in = defaultdict(list)
    for stem in stems:
        for ending in _endings(stem):
            ending_in[ending].append(stem)
    for name, outlines in labelled:
        longer = ending_in[name][0] if len(ending_in[name]) == 1 else name
        yield next((ending for ending in _endings(name) if ending in stems), longer), outlines


def list_by_stem(
    masks: StrPath, folders: Sequence[StrPath], labels: Sequence[str] = ()
) -> tuple[Mapping[str, MaskFile], list[dict[str, Path]]]:
    """The masks and each folder's images. Where they differ, an ending such as `_mask` throughout is left out."""
    if not os.path.exists(masks):
        raise UserError(f"{masks} does not exist.")
    listings = list(map(by_stem, folders))
    labelled = read_labels(Path(masks), listings[0], labels)
    if labelled is None and labels:
        raise UserError(f"--label is for COCO, LabelMe and YOLO files, and {masks} holds masks. See --shadow-value.")
    files: dict = by_stem(masks) if labelled is None else _one_for_each(_fitted(labelled, listings[0]), masks)
    if all(listing.keys() == files.keys() for listing in listings):
        return files, listings
    return _without_suffix(files), list(map(_without_suffix, listings))


def unpaired[File](first: Mapping[str, File], second: Mapping[str, object]) -> list[File]:
    return [file for stem, file in first.items() if stem not in second]


def match_folders(
    masks: StrPath, folders: Sequence[StrPath], labels: Sequence[str] = ()
) -> tuple[Mapping[str, MaskFile], list[dict[str, Path]]]:
    """`list_by_stem`, once it is certain that they all hold the same stems."""
    mask_files, listings = list_by_stem(masks, folders, labels)
    problems = []
    for folder, files in zip(folders, listings):
        if missing := unpaired(files, mask_files):
            problems.append(f"{masks} has no file for {name_some(missing)}.")
        if extra := unpaired(mask_files, files):
            problems.append(f"{folder} has no file for {name_some(extra)}.")
    if problems:
        raise UserError("\n".join(problems) + " Files pair by stem: add what is missing or remove what is left over.")
    return mask_files, listings


def pair_folders(images: StrPath, masks: StrPath, labels: Sequence[str] = ()) -> list[Pair]:
    mask_files, (image_files,) = match_folders(masks, [images], labels)
    return [Pair(stem, path, mask_files[stem]) for stem, path in image_files.items()]
