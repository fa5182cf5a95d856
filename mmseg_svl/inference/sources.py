"""The images that a job's inputs hold, and the name of each one's mask."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmseg_svl.imaging.decoding import open_image
from mmseg_svl.imaging.folders import distinct_ends, list_images, mask_names
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.journal import Journal, Record
from mmseg_svl.utils.parallel import attempt_each
from mmseg_svl.utils.storage import digest_of, stamp_of


class Source(NamedTuple):
    path: str
    relative: Path  # its place under the output folder
    digest: str
    stamp: list[int]
    pages: int
    pixels: int


def _find(inputs: Sequence[Path]) -> dict[str, Path]:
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
        images = (file for file in list_images(root) if not any(file in outputs_under(x) for x in file.parents))
        found |= {str(file): Path(prefix, file.relative_to(root)) for file in images}
    found = {str(given): Path(given.name) for given in inputs if not given.is_dir()} | found
    if not found:
        raise UserError(f"No images in {name_some(inputs)}.")
    counts = Counter(found.values())
    if twins := [source for source, relative in found.items() if counts[relative] > 1]:
        common = os.path.commonpath(twins)
        found |= {source: Path(source).relative_to(common) for source in twins}
    return found


def find_sources(inputs: Sequence[Path], earlier: Sequence[Record]) -> list[Source | UserError]:
    digests = {(record.source, *record.facts.get("stamp", ())): record.source_digest for record in earlier}

    def look_at(item: tuple[str, Path]) -> Source:
        with open_image(path := item[0]) as file:
            stamp, (height, width) = stamp_of(path), file.stored_shape
            return Source(*item, digests.get((path, *stamp)) or digest_of(path), stamp, file.pages(), height * width)

    return list(attempt_each(look_at, _find(inputs).items()))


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
