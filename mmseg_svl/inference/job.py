"""Predicting files and folder trees into an output folder, in a way that can be stopped and run again."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mmseg_svl.imaging.decoding import blaming_file, open_image
from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS, OutputFormat
from mmseg_svl.imaging.result import result_for
from mmseg_svl.imaging.stored import Bands
from mmseg_svl.imaging.tiles import check_tile, needs_tiles
from mmseg_svl.inference.detector import ShadowDetector
from mmseg_svl.inference.old_journal import adopt_old_entries
from mmseg_svl.inference.output_plan import Task, plan_outputs
from mmseg_svl.inference.sources import Source, find_sources
from mmseg_svl.inference.writer import Window, Writer
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.store.spec import check_threshold
from mmseg_svl.utils.errors import UserError, attempt, raise_first
from mmseg_svl.utils.journal import Journal
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.storage import StrPath, exclusive, sweep
from mmseg_svl.version import __version__

_LARGE = 25_000_000  # pixels from which images are handled one at a time, and rasters by windows, to bound memory


@dataclass
class Outcome:
    predicted: int
    skipped: int
    errors: list[UserError]
    corrected: list[Path]  # files that someone changed, which were left as they are
    outdated: int  # other files in the folder that were made with other settings


def _predict_raster(detector: ShadowDetector, task: Task, tile: int | None, writer: Writer) -> None:
    from mmseg_svl.imaging.raster_windows import RasterWindows  # GDAL is slow to import

    def windows(read: RasterWindows) -> Iterator[Window]:
        with tqdm(total=math.prod(shape), unit="pixel", unit_scale=True, leave=False, disable=None) as bar:
            for rows, columns, levels in detector.pieces(shape, read, tile or detector.own_tile()):
                yield rows, columns, result_for(read(rows, columns), levels)
                bar.update(levels.size)

    shape, path = task.source.shape, task.source.path
    with ExitStack() as stack:
        file: Any = stack.enter_context(open_image(path))
        stack.callback(stack.pop_all().close)  # so that no later error is taken for one of the file
        with blaming_file(path):
            read = RasterWindows(file, detector.bands)
        writer.save_windows(task.of_page(0), shape, file.georeference, windows(read))


def _predict_video(detector: ShadowDetector, task: Task, tile: int | None, writer: Writer) -> None:
    damage: list[UserError] = []

    def good_frames(first: int) -> Iterator[tuple]:
        try:
            yield from enumerate(detector.video(task.source.path, tile, first), first)
        except UserError as error:
            damage.append(error)

    frames = task.source.pages
    # With no frame left to do, only a new look at the last one tells whether the file is whole.
    first = next((page for page in range(frames) if task.of_page(page)), frames - 1)
    saved = thread_map(lambda frame: writer.save(task, *frame), good_frames(first))
    raise_first(tqdm(saved, initial=first, total=frames, unit="frame", leave=False, disable=None))
    raise_first([*damage, *(attempt(writer.save_video, task, output) for output in task.of_video())])


def _predict_pages(detector: ShadowDetector, task: Task, tile: int | None, writer: Writer) -> None:
    raise_first(writer.save(task, *page) for page in enumerate(detector.pages(task.source.path, tile)))


def _own_way(source: Source) -> Callable[..., None] | None:
    is_large = math.prod(source.shape) >= _LARGE
    if source.is_video:
        return _predict_video
    if source.is_georeferenced and is_large and source.pages == 1:
        return _predict_raster
    return _predict_pages if is_large or source.pages > 1 else None


def _predict(
    detector: ShadowDetector, tasks: list[Task], tile: int | None, writer: Writer
) -> Iterator[UserError | None]:
    """For each task, what went wrong."""
    together = [task for task in tasks if not _own_way(task.source)]
    results = zip(together, detector.stream((task.source.path for task in together), tile))
    yield from thread_map(lambda pair: writer.save(pair[0], 0, pair[1]), results)
    yield from (attempt(way, detector, task, tile, writer) for task in tasks if (way := _own_way(task.source)))


def _formats(save: Sequence[str], map_names: Callable[[], Iterable[str]]) -> list[OutputFormat]:
    if not save or not set(save) <= set(OUTPUT_FORMATS):
        raise UserError(f"--save takes one or more of {','.join(OUTPUT_FORMATS)}, not {','.join(save)!r}.")
    formats = []
    for kind in (kind for name, kind in OUTPUT_FORMATS.items() if name in save):
        if not (files := kind.for_each_map(map_names()) if kind.head_maps else [kind]):
            raise UserError(f"Nothing was written: this model doesn't give {kind.about}, or not in tiles.")
        formats += files
    return formats


def predict_files(
    inputs: Sequence[StrPath],
    out: StrPath,
    model: ModelFolder,
    save: Sequence[str] | None = None,
    crf: bool | None = None,
    tile: int | None = None,
    bands: Bands | None = None,
    overwrite: bool = False,
    load: Callable[..., ShadowDetector] = ShadowDetector.load,
    threshold: float | None = None,
    videos: bool = False,
) -> Outcome:
    """Write the outputs of kinds `save`, and a table of shadow ratios. `load` is called only if it is needed."""
    check_tile(tile)
    check_threshold(threshold)
    spec = model.spec()
    facts = {"crf": spec.postprocessing.crf if crf is None else crf, "threshold": threshold or spec.threshold}
    settings = hashlib.sha256(repr((__version__, model.identity(), facts, tile, bands)).encode()).hexdigest()[:12]
    folder, paths = Path(os.path.abspath(out)), [Path(os.path.abspath(given)) for given in inputs]
    loaded = cache(partial(load, model=model, bands=bands, **facts))

    @cache
    def formats(is_video: bool, is_tiled: bool) -> list[OutputFormat]:
        names = save if save is not None else ["mask", "overlay"] if is_video else ["mask"]
        return _formats(names, lambda: {} if is_tiled else loaded()(np.zeros((1, 1), np.uint8)).maps)

    formats(False, bool(tile))  # a refusal makes no folder
    with exclusive(folder, "`predict`"):
        journal = Journal(folder)
        adopt_old_entries(journal)
        found = find_sources(paths, journal.records(), videos)
        sources, errors = [x for x in found if isinstance(x, Source)], [x for x in found if isinstance(x, UserError)]
        requests = [(x, formats(x.is_video, bool(tile) or needs_tiles(x.shape, x.is_georeferenced))) for x in sources]
        plan = plan_outputs(requests, journal, settings, facts, overwrite)
        detector = loaded() if plan.to_do else None

        for parent in {folder, *(file.parent for file in journal.files())}:
            sweep(parent, everything=True)
        for now in plan.moved:
            old = journal.latest(now.file) or now
            journal.add(replace(old, source=now.source, facts=old.facts | now.facts))
        writer = Writer(journal, overwrite, plan.corrected)
        outcomes = _predict(detector, plan.to_do, tile, writer) if detector else []
        failed = list(filter(None, tqdm(outcomes, total=len(plan.to_do), unit="file", disable=not detector or None)))
        writer.save_shared(records := journal.records())
        journal.compact()
    corrected = set(writer.corrected)
    outdated = sum(x.settings not in ("", settings) and folder / x.file not in corrected for x in records)
    return Outcome(len(plan.to_do) - len(failed), plan.finished, errors + failed, sorted(corrected), outdated)
