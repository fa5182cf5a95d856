"""Which file each image's mask goes to, what is already there, and what must not be touched."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmseg_svl.apis.journal import Entry, Journal, stamp_of
from mmseg_svl.errors import UserError, name_some
from mmseg_svl.imaging.folders import list_images, mask_names

TABLE = "shadow_ratios.csv"


class Plan(NamedTuple):
    entries: list[Entry]  # one for each image, finished or not
    stale: list[Entry]  # earlier outputs to delete


def _inside(source: str, folders: Sequence[Path]) -> bool:
    return any(Path(source).is_relative_to(folder) for folder in folders)


def _find_sources(inputs: Sequence[Path], journal: Journal) -> dict[str, Path]:
    """Each image's absolute path, and its path relative to its input. Earlier outputs are not images."""
    outputs = {os.path.realpath(file) for entry in journal.entries.values() for file in journal.files_of(entry)}
    sources: dict[str, Path] = {}
    for given in inputs:
        if not given.exists():
            raise UserError(f"{given} does not exist.")
        if not given.is_dir():
            sources.setdefault(str(given), Path(given.name))
            continue
        for file in list_images(given):
            if os.path.realpath(file) not in outputs:
                sources.setdefault(str(file), file.relative_to(given))
    if not sources:
        raise UserError(f"No images in {name_some(inputs)}.")
    counts = Counter(sources.values())
    if twins := [source for source, relative in sources.items() if counts[relative] > 1]:
        common = os.path.commonpath(twins)
        sources |= {source: Path(source).relative_to(common) for source in twins}
    return sources


def _carry_over(entry: Entry, journal: Journal) -> Entry:
    """The journal's own entry if it holds all that is wanted."""
    old = journal.entries.get(entry.name)
    if not old or (old.source, old.stamp, old.settings) != (entry.source, entry.stamp, entry.settings):
        return entry
    whole = set(entry.kinds) <= set(old.kinds) and all(file.exists() for file in journal.files_of(old))
    return old if whole else replace(entry, kinds=sorted({*entry.kinds, *old.kinds}))


def _protect(plan: Plan, journal: Journal, overwrite: bool) -> None:
    touched = [file for entry in (*plan.entries, *plan.stale) for file in journal.files_of(entry) if file.exists()]
    sources = {os.path.realpath(entry.source) for entry in plan.entries}
    if clashes := [file for file in touched if os.path.realpath(file) in sources]:
        raise UserError(f"These inputs would be overwritten: {name_some(clashes)}. Choose another folder for --out.")
    if (journal.folder / TABLE).exists() and not journal.file.exists():
        touched.append(journal.folder / TABLE)
    own = {file for entry in journal.entries.values() for file in journal.files_of(entry)}
    if not overwrite and (foreign := [file for file in touched if file not in own]):
        raise UserError(f"`predict` did not make {name_some(foreign)}. Choose another --out, or add --overwrite.")


def plan_outputs(inputs: Sequence[Path], journal: Journal, settings: str, kinds: list[str], overwrite: bool) -> Plan:
    sources, folders = _find_sources(inputs, journal), [given for given in inputs if given.is_dir()]
    earlier = journal.entries.values()
    # The mask of another input keeps its name, as long as that input exists.
    taken = [old.name for old in earlier if old.source not in sources and os.path.exists(old.source)]
    current = {
        name: _carry_over(Entry(name, source, stamp_of(Path(source)), settings, kinds), journal)
        for source, name in zip(sources, mask_names(list(sources.values()), taken))
    }

    def is_stale(old: Entry) -> bool:
        if old.name in current:
            return old is not current[old.name]
        return old.source in sources or (old.settings != settings and _inside(old.source, folders))

    plan = Plan(list(current.values()), list(filter(is_stale, earlier)))
    _protect(plan, journal, overwrite)
    return plan
