"""What `predict` has written to an output folder, so that a rerun knows what is finished, stale or not its own."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from mmseg_svl.imaging.folders import SIDE_FOLDERS
from mmseg_svl.storage import write_text

KINDS = ("mask", *SIDE_FOLDERS)


def output_name(name: str, kind: str) -> str:
    """Where an image's output of one kind goes, from its mask's name."""
    if kind == "mask":
        return name
    return f"{SIDE_FOLDERS[kind]}/{name.removesuffix('.png') + '.jpg' if kind == 'overlay' else name}"


def stamp_of(file: Path) -> list[int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


@dataclass
class Entry:
    name: str  # the mask's path in the folder
    source: str
    stamp: list[int] | None  # the source's
    settings: str
    kinds: list[str]
    shadow_ratio: float | None = None  # set once all its files are whole


class Journal:
    """A line of JSON before an image's files are written, and another after. The last line for a name counts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.file = folder, folder / ".mmseg-svl.jsonl"
        self.entries: dict[str, Entry] = {}
        for line in self.file.read_bytes().splitlines() if self.file.exists() else ():
            try:
                entry = Entry(**json.loads(line))
                # Its files may be deleted, so it must not point elsewhere.
                if (
                    not Path(entry.name).anchor
                    and ".." not in Path(entry.name).parts
                    and set(entry.kinds) <= set(KINDS)
                ):
                    self.entries[entry.name] = entry
            except (ValueError, TypeError):  # the line that a kill cut short
                continue

    def files_of(self, entry: Entry) -> list[Path]:
        return [self.folder / output_name(entry.name, kind) for kind in entry.kinds]

    def discard(self, entries: Iterable[Entry]) -> None:
        """Delete these entries' files, and rewrite the journal without them."""
        for entry in list(entries):
            for file in self.files_of(entry):
                file.unlink(missing_ok=True)
            del self.entries[entry.name]
        write_text(self.file, "".join(json.dumps(asdict(entry)) + "\n" for entry in self.entries.values()))

    def record(self, entry: Entry) -> None:
        self.entries[entry.name] = entry
        with self.file.open("a", encoding="ascii") as file:
            file.write(json.dumps(asdict(entry)) + "\n")
