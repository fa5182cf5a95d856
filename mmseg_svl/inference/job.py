"""Predicting files and folder trees into an output folder, in a way that can be stopped and run again."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS, OutputFormat
from mmseg_svl.imaging.result import ShadowResult
from mmseg_svl.imaging.stored import Bands
from mmseg_svl.imaging.tiles import check_tile
from mmseg_svl.inference.detector import ShadowDetector
from mmseg_svl.inference.old_journal import adopt_old_entries
from mmseg_svl.inference.output_plan import TABLE, Outputs, Task, plan_outputs
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.journal import Journal, Record
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.storage import StrPath, exclusive, sweep
from mmseg_svl.utils.tables import csv_text, to_csv
from mmseg_svl.version import __version__

_ALONE_FROM = 25_000_000  # pixels from which images are handled one at a time, to bound memory


@dataclass
class Outcome:
    predicted: int
    skipped: int
    errors: list[UserError]
    corrected: list[Path]  # files that someone changed, which were left as they are
    outdated: int  # other files in the folder that were made with other settings


@dataclass
class _Writer:
    journal: Journal
    overwrite: bool
    corrected: list[Path]

    def write(self, record: Record, content: bytes) -> None:
        if not self.journal.write(record, content, self.overwrite):
            self.corrected.append(self.journal.folder / record.file)

    def save(self, outputs: Outputs, result: ShadowResult | UserError) -> UserError | None:
        if isinstance(result, UserError):
            return result
        ratio = {"shadow_ratio": None if math.isnan(result.shadow_ratio) else result.shadow_ratio}
        for kind, record in outputs.items():
            content = kind.write(result)
            try:
                self.write(replace(record, facts=record.facts | ratio), content)
            except OSError as error:
                return UserError(f"{record.source}: {record.file} can't be written: {error.strerror or error}.")
        return None

    def write_table(self, records: Sequence[Record]) -> None:
        rows = {}
        for record in records:
            mask, ratio = record.facts.get("mask"), record.facts.get("shadow_ratio")
            if mask and (mask not in rows or record.file == mask):
                figure = "" if ratio is None else f"{ratio:.6f}"
                rows[mask] = [csv_text(record.source), csv_text(mask), figure, record.settings]
        text = to_csv([["image", "mask", "shadow_ratio", "settings"], *(rows[mask] for mask in sorted(rows))])
        self.write(TABLE, text.encode(errors="backslashreplace"))


def _predict(
    detector: ShadowDetector, tasks: list[Task], tile: int | None, writer: _Writer
) -> Iterator[UserError | None]:
    """For each task, what went wrong."""

    def is_alone(task: Task) -> bool:
        return bool(tile) or task.source.pages > 1 or task.source.pixels >= _ALONE_FROM

    together = [task for task in tasks if not is_alone(task)]
    results = zip((task.pages[0] for task in together), detector.stream(task.source.path for task in together))
    yield from thread_map(lambda pair: writer.save(*pair), results)
    for task in filter(is_alone, tasks):
        try:
            yield next(filter(None, map(writer.save, task.pages, detector.pages(task.source.path, tile))), None)
        except UserError as error:
            yield error


def _follow_moves(journal: Journal, done: Sequence[Record]) -> None:
    for now in done:
        old = journal.latest(now.file)
        if old and (old.source, old.facts.get("stamp")) != (now.source, now.facts["stamp"]):
            journal.add(replace(old, source=now.source, facts=old.facts | now.facts))


def _formats(save: Sequence[str], map_names: Callable[[], Iterable[str]]) -> list[OutputFormat]:
    if not save or not set(save) <= set(OUTPUT_FORMATS):
        raise UserError(f"--save takes one or more of {','.join(OUTPUT_FORMATS)}, not {','.join(save)!r}.")
    formats = []
    for kind in (kind for name, kind in OUTPUT_FORMATS.items() if name in save):
        if not (files := kind.for_each_map(map_names()) if kind.head_maps else [kind]):
            raise UserError(f"Nothing was written: this model doesn't give {kind.about}, or not with --tile.")
        formats += files
    return formats


def predict_files(
    inputs: Sequence[StrPath],
    out: StrPath,
    model: ModelFolder,
    save: Sequence[str] = ("mask",),
    crf: bool | None = None,
    tile: int | None = None,
    bands: Bands | None = None,
    overwrite: bool = False,
    load: Callable[..., ShadowDetector] = ShadowDetector.load,
) -> Outcome:
    """Write the outputs of kinds `save`, and a table of shadow ratios. `load` is called only if it is needed."""
    check_tile(tile)
    spec = model.spec()
    facts = {"crf": spec.postprocessing.crf if crf is None else crf, "threshold": spec.threshold}
    settings = hashlib.sha256(repr((__version__, model.identity(), facts, tile, bands)).encode()).hexdigest()[:12]
    folder, paths = Path(os.path.abspath(out)), [Path(os.path.abspath(given)) for given in inputs]
    loaded = cache(partial(load, model=model, crf=facts["crf"], bands=bands))
    formats = _formats(save, lambda: {} if tile else loaded()(np.zeros((1, 1), np.uint8)).maps)
    with exclusive(folder, "`predict`"):
        journal = Journal(folder)
        adopt_old_entries(journal)
        plan = plan_outputs(paths, journal, formats, settings, facts, overwrite)
        detector = loaded() if plan.to_do else None

        for parent in {file.parent for file in journal.files()}:
            sweep(parent, everything=True)
        _follow_moves(journal, plan.done)
        writer = _Writer(journal, overwrite, plan.corrected)
        outcomes = _predict(detector, plan.to_do, tile, writer) if detector else []
        errors = list(filter(None, tqdm(outcomes, total=len(plan.to_do), unit="image", disable=not detector or None)))
        writer.write_table(records := journal.records())
        journal.compact()
    corrected = set(writer.corrected)
    outdated = sum(x.settings not in ("", settings) and folder / x.file not in corrected for x in records)
    return Outcome(len(plan.to_do) - len(errors), plan.finished, plan.errors + errors, sorted(corrected), outdated)
