"""Predicting files and folder trees into an output folder, in a way that can be stopped and run again."""

import hashlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from mmseg_svl.apis.detector import ShadowDetector, ShadowResult
from mmseg_svl.apis.journal import KINDS, Entry, Journal, output_name
from mmseg_svl.apis.model_folder import ModelFolder
from mmseg_svl.apis.output_plan import TABLE, plan_outputs
from mmseg_svl.errors import UserError
from mmseg_svl.imaging.images import upright_shape, write_image
from mmseg_svl.imaging.tiles import check_tile
from mmseg_svl.parallel import thread_map
from mmseg_svl.storage import StrPath, write_text
from mmseg_svl.tables import csv_text, to_csv
from mmseg_svl.version import __version__

_ALONE_FROM = 25_000_000  # pixels from which images are handled one at a time, to bound memory


@dataclass
class Outcome:
    predicted: int = 0
    skipped: int = 0
    errors: list[UserError] = field(default_factory=list)
    foreign: int = 0  # masks of other inputs in the folder, made with other settings


def _is_large(source: str) -> bool:
    try:
        return math.prod(upright_shape(source)) >= _ALONE_FROM
    except UserError:  # it is reported when it is read
        return False


def _results(
    detector: ShadowDetector, entries: list[Entry], tile: int | None, save: Callable[..., Entry | UserError]
) -> Iterator[Entry | UserError]:
    alone = {entry.name: entry for entry in entries if tile or _is_large(entry.source)}
    together = [entry for entry in entries if entry.name not in alone]
    yield from thread_map(lambda pair: save(*pair), zip(together, detector.stream(e.source for e in together)))
    for entry in alone.values():
        try:
            yield save(entry, detector(entry.source, tile))
        except UserError as error:
            yield error


def _predict(detector: ShadowDetector, entries: list[Entry], journal: Journal, tile: int | None) -> list[UserError]:
    def save(entry: Entry, result: ShadowResult | UserError) -> Entry | UserError:
        if isinstance(result, UserError):
            return result
        journal.record(entry)
        pictures = {"mask": lambda: result.mask, "prob": lambda: result.levels, "overlay": result.overlay}
        for kind in entry.kinds:
            pixels = result.dark_regions if kind == "dark" else pictures[kind]()
            if pixels is None:
                raise UserError("Dark regions come only from a dark-region model, and without --tile.")
            write_image(journal.folder / output_name(entry.name, kind), pixels)
        entry.shadow_ratio = result.shadow_ratio
        journal.record(entry)
        return entry

    outcomes = tqdm(_results(detector, entries, tile, save), total=len(entries), unit="image", disable=None)
    return [outcome for outcome in outcomes if isinstance(outcome, UserError)]


def predict_files(
    inputs: Sequence[StrPath],
    out: StrPath,
    model: ModelFolder,
    save: Sequence[str] = ("mask",),
    crf: bool | None = None,
    tile: int | None = None,
    overwrite: bool = False,
    load: Callable[..., ShadowDetector] = ShadowDetector.load,
) -> Outcome:
    """Write the outputs of kinds `save`, and a table of shadow ratios. `load` is called only if there is work."""
    if not save or not set(save) <= set(KINDS):
        raise UserError(f"--save takes one or more of {','.join(KINDS)}, not {','.join(save)!r}.")
    check_tile(tile)
    crf = model.spec().postprocessing.crf if crf is None else crf
    settings = hashlib.sha256(repr((__version__, model.identity(), crf, tile)).encode()).hexdigest()[:12]
    folder, paths = Path(os.path.abspath(out)), [Path(os.path.abspath(given)) for given in inputs]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".mmseg-svl.lock", timeout=0):
            journal = Journal(folder)
            entries, stale = plan_outputs(paths, journal, settings, sorted(set(save)), overwrite)
            to_do = [entry for entry in entries if entry.shadow_ratio is None]
            # Loaded first, so that a model that fails to load costs no earlier mask.
            detector = load(model=model, crf=crf) if to_do else None
            journal.discard(stale)
            (folder / TABLE).unlink(missing_ok=True)
            errors = _predict(detector, to_do, journal, tile) if detector else []
            finished = [entry for _, entry in sorted(journal.entries.items()) if entry.shadow_ratio is not None]
            rows = [[csv_text(e.source), csv_text(e.name), f"{e.shadow_ratio:.6f}", e.settings] for e in finished]
            write_text(folder / TABLE, to_csv([["image", "mask", "shadow_ratio", "settings"], *rows]))
    except Timeout as error:
        raise UserError(f"Another `predict` is writing to {out}.") from error
    foreign = sum(entry.settings != settings for entry in finished)
    return Outcome(len(to_do) - len(errors), len(entries) - len(to_do), errors, foreign)
