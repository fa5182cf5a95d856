"""What was written to an output folder, and from what, by content. It tells our files from a person's."""

import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from mmseg_svl.utils.storage import atomic_path, digest_of, write_text


@dataclass(frozen=True)
class Record:
    file: str  # its path in the folder
    source: str = ""
    source_digest: str = ""
    settings: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    digest: str = ""


class State(Enum):
    """Of the place that an output would go to."""

    FREE = auto()
    DONE = auto()
    OUTDATED = auto()  # ours, unchanged and from the same source, so nothing is lost with it
    CORRECTED = auto()  # someone changed it
    OTHER_SOURCE = auto()  # ours, but what it was made from is not at hand
    FOREIGN = auto()


class Journal:
    """A line of JSON for each file, written before the file is. So a kill leaves no file that it doesn't know."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.file = folder, folder / ".mmseg-svl.jsonl"
        self._records: dict[str, list[Record]] = defaultdict(list)
        for line in self._lines():
            with suppress(TypeError):
                record = Record(**line)
                if not Path(record.file).anchor and ".." not in Path(record.file).parts:
                    self._records[record.file].append(record)

    def _lines(self) -> Iterator[Any]:
        for line in self.file.read_bytes().splitlines() if os.path.isfile(self.file) else ():
            with suppress(ValueError):  # a kill may have cut it short
                yield json.loads(line)

    def old_entries(self) -> dict[str, dict]:
        """The lines of release 0.1.0, by the name of their mask."""
        return {line["name"]: line for line in self._lines() if isinstance(line, dict) and "kinds" in line}

    def _unchanged(self, file: str) -> Record | None:
        digest = digest_of(self.folder / file) if os.path.isfile(self.folder / file) else None
        return next((record for record in reversed(self._records.get(file, [])) if record.digest == digest), None)

    def latest(self, file: str) -> Record | None:
        """The record of what is there, or was there before someone changed it."""
        records = self._records.get(file, [])
        unchanged = self._unchanged(file) if len(records) > 1 else None
        return unchanged or next(reversed(records), None)

    def files(self) -> list[Path]:
        """Every place that was written to, or was about to be."""
        return [self.folder / file for file in self._records]

    def records(self) -> list[Record]:
        """One for each of our files that is still there."""
        present = (self.latest(file) for file in sorted(self._records) if os.path.exists(self.folder / file))
        return [record for record in present if record]

    def state(self, wanted: Record) -> State:
        if not os.path.lexists(self.folder / wanted.file):
            return State.FREE
        unchanged = self._unchanged(wanted.file)
        if (record := unchanged or self.latest(wanted.file)) is None:
            return State.FOREIGN
        if record.source_digest != wanted.source_digest:
            return State.OTHER_SOURCE
        if unchanged is None:
            return State.CORRECTED
        return State.DONE if record.settings == wanted.settings else State.OUTDATED

    def add(self, record: Record) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.file.open("a", encoding="ascii") as file:
            file.write(f"\n{json.dumps(vars(record))}")
        self._records[record.file].append(record)

    def write(self, record: Record, content: bytes | Path, overwrite: bool = False) -> bool:
        """Write or move the file unless something would be lost, and say whether it was."""
        if not overwrite and self.state(record) not in (State.FREE, State.DONE, State.OUTDATED):
            return False
        digest = digest_of(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
        self.add(replace(record, digest=digest))
        with atomic_path(self.folder / record.file) as partial:
            shutil.move(content, partial) if isinstance(content, Path) else partial.write_bytes(content)
        return True

    def compact(self) -> None:
        """Keep one line for each file. Only the holder of the folder's lock may."""
        records = self.records()
        write_text(self.file, "\n".join(json.dumps(vars(record)) for record in records))
        self._records = defaultdict(list, {record.file: [record] for record in records})
