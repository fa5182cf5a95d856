"""Takes over an output folder of release 0.1.0, whose journal holds no hashes."""

from contextlib import suppress

import numpy as np

from mmseg_svl.imaging.decoding import decode
from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS
from mmseg_svl.inference.output_plan import TABLE
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.journal import Journal, Record
from mmseg_svl.utils.storage import digest_of, stamp_of

_TOGETHER = 2 * 10**9  # nanoseconds within which the outputs of one image were written


def _adopt(journal: Journal, entry: dict) -> None:
    """A mask is unchanged if it still has its recorded share of shadow, and the others if they are as old as it."""
    source_digest, written = "", None
    with suppress(OSError):
        source_digest = digest_of(entry["source"]) if stamp_of(entry["source"])[:2] == entry["stamp"] else ""
    with suppress(OSError, UserError):
        mask = journal.folder / entry["name"]
        written = stamp_of(mask)[1] if np.mean(decode(mask).values == 255) == entry["shadow_ratio"] else None
    facts = {"name": entry["name"], "mask": entry["name"], "shadow_ratio": entry["shadow_ratio"]}
    for file in (OUTPUT_FORMATS[kind].place(entry["name"]) for kind in entry["kinds"]):
        with suppress(OSError):
            is_unchanged = written is not None and abs(stamp_of(journal.folder / file)[1] - written) < _TOGETHER
            digest = digest_of(journal.folder / file) if is_unchanged else ""
            journal.add(Record(file, entry["source"], source_digest, entry["settings"], facts, digest))


def adopt_old_entries(journal: Journal) -> None:
    entries = journal.old_entries()
    if entries and (table := journal.folder / TABLE.file).is_file():
        is_unchanged = stamp_of(table)[1] - stamp_of(journal.file)[1] < _TOGETHER
        journal.add(Record(TABLE.file, digest=digest_of(table) if is_unchanged else ""))
    for entry in entries.values():
        _adopt(journal, entry)
    if entries:
        journal.compact()
