"""The images that a job's inputs hold, and the name of each one's mask."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmseg_svl.imaging.decoding import VIDEO_SUFFIXES, is_video, open_image
from mmseg_svl.imaging.folders import SUFFIXES, distinct_ends, list_files, mask_names
from mmseg_svl.imaging.stored import Shape
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.journal import Journal, Record
from mmseg_svl.utils.parallel import attempt_each
from mmseg_svl.utils.storage import digest_of, stamp_of


class Source(NamedTuple):
    path: str
    relative: Path  # its place under the output folder
    digest: str
    stamp: list[int]
    pages: int  # or frames
    shape: Shape
    is_georeferenced: bool = False
    is_video: bool = False


def _find(inputs: Sequence[Path], videos: bool) -> dict[str, Path]:
    """Each image's absolute path, and its relative one. What any earlier job wrote is not an image."""

    @cache
    def outputs_under(folder: Path) -> set[Path]:
        journal = Journal(folder)
        return {*journal.files(), *(folder / name for name in journal.old_entries())}

    if missing := [given for given in inputs if not given.exists()]:
        raise UserError(f"{missing[0]} does not exist.")
    folders = list(dict.fromkeys(given for given in inputs if given.is_dir()))
    roots = [folder for folder in folders if not any(other in folder.parents for other in folders)]
    found: dict[str, Path] = {}
    for root, prefix in zip(roots, distinct_ends(roots) if len(roots) > 1 else [""]):
        files = list_files(root, SUFFIXES | VIDEO_SUFFIXES if videos else SUFFIXES)
        images = (file for file in files if not any(file in outputs_under(x) for x in file.parents))
        found |= {str(file): Path(prefix, file.relative_to(root)) for file in images}
    found = {str(given): Path(given.name) for given in inputs if not given.is_dir()} | found
    if not found:
        raise UserError(f"No images in {name_some(inputs)}.{'' if videos else ' For the videos there, add --video.'}")
    counts = Counter(found.values())
    if twins := [source for source, relative in found.items() if counts[relative] > 1]:
        common = os.path.commonpath(twins)
        found |= {source: Path(source).relative_to(common) for source in twins}
    return found


def _image_header(path: str) -> tuple[int, Shape, bool, bool]:
    with open_image(path) as file:
        return file.pages(), file.stored_shape, bool(file.georeference), False


def _video_header(path: str) -> tuple[int, Shape, bool, bool]:
    from mmseg_svl.imaging.video import open_video  # FFmpeg is slow to import

    with open_video(path) as video:
        if not (frames := video.count()):
            raise UserError(f"{path}: holds no whole frame.")
        return frames, video.shape, False, True


def find_sources(inputs: Sequence[Path], earlier: Sequence[Record], videos: bool) -> list[Source | UserError]:
    digests = {(record.source, *record.facts.get("stamp", ())): record.source_digest for record in earlier}

    def look_at(item: tuple[str, Path]) -> Source:
        header = (_video_header if is_video(path := item[0]) else _image_header)(path)
        return Source(path, item[1], digests.get((path, *(stamp := stamp_of(path)))) or digest_of(path), stamp, *header)

    return list(attempt_each(look_at, _find(inputs, videos).items()))


def name_masks(sources: Sequence[Source], earlier: Sequence[Record]) -> list[str]:
    """An image keeps the name that it has, wherever it was moved. So does another input, as long as it exists."""
    holders = {record.facts["name"]: record for record in earlier if "name" in record.facts}
    known, paths = defaultdict(list), {source.path for source in sources}
    for name, record in holders.items():
        known[record.source if record.source in paths else record.source_digest].append(name)
    names: dict[str, str] = {}
    for source in sources:
        plain, longer = source.relative.with_suffix(".png").as_posix(), f"{source.relative.as_posix()}."
        for name in (*known[source.path], *known[source.digest]):
            if name in holders and (name == plain or name.startswith(longer)):
                names[source.path] = name
                del holders[name]
                break
    taken = [*names.values(), *(name for name, record in holders.items() if os.path.exists(record.source))]
    new = [source for source in sources if source.path not in names]
    names |= zip((source.path for source in new), mask_names([source.relative for source in new], taken))
    return [names[source.path] for source in sources]
