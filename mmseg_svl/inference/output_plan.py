"""Which files a job would write, what is there already, and whether anything would be lost."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmseg_svl.imaging.output_formats import OutputFormat
from mmseg_svl.inference.sources import Source, find_sources, name_masks
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.journal import Journal, Record, State

Outputs = dict[OutputFormat, Record]
TABLE = Record("shadow_ratios.csv")


class Task(NamedTuple):
    source: Source
    pages: list[Outputs]  # for each page, the outputs that are still to write


class Plan(NamedTuple):
    to_do: list[Task]
    finished: int
    done: list[Record]  # as they would be recorded now: their source may have moved
    corrected: list[Path]
    errors: list[UserError]


def _outputs(source: Source, name: str, kinds: Sequence[OutputFormat], settings: str, facts: dict) -> list[Outputs]:
    pages = [f"{name.removesuffix('.png')}/{page:06}.png" for page in range(source.pages)]
    facts = facts | {"name": name, "stamp": source.stamp}
    return [
        {kind: Record(kind.place(mask), source.path, source.digest, settings, facts | {"mask": mask}) for kind in kinds}
        for mask in (pages if source.pages > 1 else [name])
    ]


def _refuse_clashes(files: list[Path], sources: Sequence[Source]) -> None:
    if twice := [file for file, count in Counter(files).items() if count > 1]:
        raise UserError(f"Two inputs would both be written to {name_some(twice)}. Rename one.")
    inputs = {os.path.realpath(source.path) for source in sources}
    if clashes := [file for file in files if os.path.exists(file) and os.path.realpath(file) in inputs]:
        raise UserError(f"These inputs would be overwritten: {name_some(clashes)}. Choose another folder for --out.")


def _refuse_losses(files: dict[State, list[Path]]) -> None:
    problems = []
    if files[State.FOREIGN]:
        problems.append(f"`predict` did not make {name_some(files[State.FOREIGN])}.")
    if files[State.OTHER_SOURCE]:
        problems.append(
            "These were made from other photographs, or before an edit, and could not be made again: "
            f"{name_some(files[State.OTHER_SOURCE])}."
        )
    if problems:
        raise UserError(f"Nothing was written. {' '.join(problems)} Choose another --out, or add --overwrite.")


def plan_outputs(
    inputs: Sequence[Path],
    journal: Journal,
    kinds: Sequence[OutputFormat],
    settings: str,
    facts: dict[str, Any],
    overwrite: bool,
) -> Plan:
    """Check the whole request. It changes nothing."""
    earlier = journal.records()
    found = find_sources(inputs, earlier)
    sources = [source for source in found if isinstance(source, Source)]
    names = name_masks(sources, earlier)
    tasks = [Task(source, _outputs(source, name, kinds, settings, facts)) for source, name in zip(sources, names)]
    records = [TABLE, *(record for task in tasks for page in task.pages for record in page.values())]
    _refuse_clashes([journal.folder / record.file for record in records], sources)

    states, files = {record.file: journal.state(record) for record in records}, defaultdict(list)
    for file, state in states.items():
        files[state].append(journal.folder / file)
    if not overwrite:
        _refuse_losses(files)
    left_alone = (State.DONE,) if overwrite else (State.DONE, State.CORRECTED)
    for task in tasks:
        task.pages[:] = [{k: x for k, x in page.items() if states[x.file] not in left_alone} for page in task.pages]
    to_do = [task for task in tasks if any(task.pages)]
    return Plan(
        to_do,
        finished=len(tasks) - len(to_do),
        done=[record for record in records[1:] if states[record.file] == State.DONE],
        corrected=[] if overwrite else files[State.CORRECTED],
        errors=[error for error in found if isinstance(error, UserError)],
    )
