"""Which files a job would write, what is there already, and whether anything would be lost."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS, OutputFormat
from mmseg_svl.inference.sources import Source, name_masks
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.journal import Journal, Record, State

TABLE = Record("shadow_ratios.csv")
SIDECAR = ".aux.xml"


class Output(NamedTuple):
    kind: OutputFormat
    record: Record


@dataclass
class Task:
    """A source's outputs. They are made as they are asked for, since a video may have a million."""

    source: Source
    name: str  # of its mask
    kinds: Sequence[OutputFormat]
    settings: str
    facts: dict[str, Any]
    left_alone: set[str] = field(default_factory=set)

    def mask_of(self, page: int) -> str:
        is_single = self.source.pages == 1 and not self.source.is_video
        return self.name if is_single else f"{self.name.removesuffix('.png')}/{page:06}.png"

    def _wanted(self, files: Iterable[tuple[OutputFormat, str]], **more: str) -> list[Output]:
        source, facts = self.source, self.facts | {"name": self.name, "stamp": self.source.stamp} | more
        records = ((kind, Record(file, source.path, source.digest, self.settings, facts)) for kind, file in files)
        return [Output(kind, record) for kind, record in records if record.file not in self.left_alone]

    def of_page(self, page: int) -> list[Output]:
        kinds, mask = self.kinds, self.mask_of(page)
        if self.source.is_video:  # its own files are made from the masks
            masks = OUTPUT_FORMATS["mask"]
            kinds = list(dict.fromkeys(masks if kind.video else kind for kind in kinds))
        files = [(kind, kind.place(mask)) for kind in kinds]
        files += [(kind, file + SIDECAR) for kind, file in files if self.source.is_georeferenced and kind.is_picture]
        return self._wanted(files, mask=mask)

    def of_video(self) -> list[Output]:
        return self._wanted((x, x.place(self.name, x.video)) for x in self.kinds if x.video and self.source.is_video)

    def __iter__(self) -> Iterator[Output]:
        for page in range(self.source.pages):
            yield from self.of_page(page)
        yield from self.of_video()


class Plan(NamedTuple):
    to_do: list[Task]
    finished: int
    moved: list[Record]  # done, but from a source that has another path or date now
    corrected: list[Path]


def _refuse_clashes(files: Iterable[str], folder: Path, sources: Sequence[Source]) -> None:
    counts = Counter(files)
    if twice := [folder / file for file, count in counts.items() if count > 1]:
        raise UserError(f"Two inputs would both be written to {name_some(twice)}. Rename one.")
    inputs, paths = {os.path.realpath(source.path) for source in sources}, (os.path.join(folder, x) for x in counts)
    if clashes := [path for path in paths if os.path.exists(path) and os.path.realpath(path) in inputs]:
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


def _has_moved(old: Record | None, now: Record) -> bool:
    return old is not None and (old.source, old.facts.get("stamp")) != (now.source, now.facts["stamp"])


def plan_outputs(
    requests: Sequence[tuple[Source, Sequence[OutputFormat]]],
    journal: Journal,
    settings: str,
    facts: dict[str, Any],
    overwrite: bool,
) -> Plan:
    """Check the whole request. It changes nothing."""
    sources = [source for source, _ in requests]
    names = name_masks(sources, journal.records())
    tasks = [Task(source, name, kinds, settings, facts) for (source, kinds), name in zip(requests, names)]
    shared = [
        TABLE,
        *{kind.joined[0]: Record(kind.joined[0]) for x in tasks for kind in x.kinds if kind.joined}.values(),
    ]
    places = (output.record.file for task in tasks for output in task)
    _refuse_clashes([*(record.file for record in shared), *places], journal.folder, sources)

    files, moved = defaultdict(list), []
    for record in shared:
        files[journal.state(record)].append(journal.folder / record.file)
    for task in tasks:
        for _, record in task:
            if (state := journal.state(record)) in (State.FOREIGN, State.OTHER_SOURCE, State.CORRECTED):
                files[state].append(journal.folder / record.file)
            if state == State.DONE or (state == State.CORRECTED and not overwrite):
                task.left_alone.add(record.file)
            if state == State.DONE and _has_moved(journal.latest(record.file), record):
                moved.append(record)
    if not overwrite:
        _refuse_losses(files)
    to_do = [task for task in tasks if any(task)]
    return Plan(to_do, len(tasks) - len(to_do), moved, [] if overwrite else files[State.CORRECTED])
