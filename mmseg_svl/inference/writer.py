"""Writing a job's results, each through the journal."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_svl.imaging.images import encode_image
from mmseg_svl.imaging.masks import MaskReading
from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS
from mmseg_svl.imaging.prelabels import Place
from mmseg_svl.imaging.result import ShadowResult, Tally
from mmseg_svl.imaging.stored import Shape
from mmseg_svl.inference.output_plan import SIDECAR, TABLE, Output, Task
from mmseg_svl.utils.errors import UserError, attempt, first_line, raise_first, refusing
from mmseg_svl.utils.journal import Journal, Record
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.storage import scratch_in
from mmseg_svl.utils.tables import csv_text, to_csv

Window = tuple[slice, slice, ShadowResult]
_FIGURES = {"shadow_ratio": ".6f", "settings": "", "uncertainty": ".6f", "shadow_m2": ".8g", "seconds": ".6f"}


def _figures(tally: Tally, area: float, seconds: float | None = None) -> dict[str, float]:
    figures = {"shadow_ratio": tally.shadow_ratio, "uncertainty": tally.uncertainty, "shadow_m2": area}
    return {key: x for key, x in (figures | {"seconds": seconds}).items() if x is not None and not math.isnan(x)}


@contextmanager
def _writing(record: Record) -> Iterator[None]:
    def describe(error: Exception) -> str:
        return f"{record.source}: {record.file} can't be written: {getattr(error, 'strerror', 0) or first_line(error)}."

    with refusing(describe):
        try:
            yield
        except UserError as error:
            raise UserError(describe(error)) from error


@dataclass
class Writer:
    journal: Journal
    overwrite: bool
    corrected: list[Path]

    def write(self, record: Record, content: bytes | Path, **facts: float) -> None:
        if not self.journal.write(replace(record, facts=record.facts | facts), content, self.overwrite):
            self.corrected.append(self.journal.folder / record.file)

    def _save_one(self, task: Task, output: Output, result: ShadowResult, figures: dict[str, float]) -> None:
        kind, record = output
        if kind.convert:
            shape = result.levels.shape
            return self.save_windows(
                [output], shape, result.georeference, [(slice(0, shape[0]), slice(0, shape[1]), result)]
            )
        with _writing(record):
            if record.file.endswith(SIDECAR):
                content = result.georeference.sidecar() if result.georeference else b"<PAMDataset/>"
            elif not kind.describe:
                content = encode_image(kind.pixels(result), Path(record.file).suffix)
            elif task.mask_of(0) == task.name:
                place = Place(Path(record.source), task.source.relative.as_posix(), self.journal.folder / record.file)
                content = kind.describe(kind.pixels(result), place)
            else:
                raise UserError("a labelling tool needs each frame or page in a file of its own")
            return self.write(record, content, **figures)

    def save(self, task: Task, page: int, result: ShadowResult | UserError) -> UserError | None:
        """A file that can't be written doesn't keep the others from being."""
        if isinstance(result, UserError):
            return result
        figures = _figures(result.tally, result.shadow_m2, result.seconds)
        return attempt(raise_first, [attempt(self._save_one, task, x, result, figures) for x in task.of_page(page)])

    def save_windows(self, outputs: Sequence[Output], shape: Shape, place: Any, windows: Iterable[Window]) -> None:
        """Each output's pixels go to a GeoTIFF, from which its file is made. `place` is the georeference."""
        from mmseg_svl.imaging.raster_windows import Canvas, copy_as_picture  # GDAL is slow to import

        def finish(output: Output, folder: Path) -> None:
            (kind, record), file = output, folder / f"made{Path(output.record.file).suffix}"
            with _writing(record):
                if record.file.endswith(SIDECAR):
                    file.write_bytes(place.sidecar())
                elif kind.describe:
                    raise UserError("the raster is too large for a labelling tool. Save it as geojson, or split it")
                else:
                    (kind.convert or copy_as_picture)(folder / "pixels.tif", file)
                self.write(record, file, **_figures(Tally(*sums[:3]), sums[3]))

        sums = np.zeros(4)
        with scratch_in(self.journal.folder) as scratch, ExitStack() as stack:
            folders, canvases = [scratch / str(index) for index in range(len(outputs))], []
            for output, folder in zip(outputs, folders):
                folder.mkdir()
                if not (output.kind.describe or output.record.file.endswith(SIDECAR)):
                    canvas = Canvas(folder / "pixels.tif", shape, place, output.kind.nodata)
                    canvases.append((output, stack.enter_context(canvas)))
            for rows, columns, result in windows:
                sums += (*result.tally, place.area(result.mask, rows.start, columns.start) if place else math.nan)
                for (kind, record), canvas in canvases:
                    with _writing(record):
                        canvas.write(rows, columns, kind.pixels(result))
            stack.close()
            raise_first([attempt(finish, *pair) for pair in zip(outputs, folders)])

    def save_video(self, task: Task, output: Output) -> None:
        """From the masks' files, so that a resumed run needn't predict them again, and corrections show."""
        from mmseg_svl.imaging.video import Frame, open_video

        def draw(numbered: tuple[int, Frame]) -> Frame:
            index, frame = numbered
            mask = MaskReading().read(self.journal.folder / task.mask_of(index)).resized(frame.rgb.shape[:2])
            return frame._replace(rgb=output.kind.pixels(ShadowResult(frame.rgb, mask.levels)))

        with scratch_in(self.journal.folder) as scratch, open_video(task.source.path) as video, _writing(output.record):
            video.write_like(scratch / "video", thread_map(draw, enumerate(video.frames())))
            self.write(output.record, scratch / "video")

    def save_shared(self, records: Sequence[Record]) -> None:
        """The table, and the files that are joined from all images' parts. Earlier runs' images are in them too."""
        rows = {}
        for record in records:
            if (mask := record.facts.get("mask")) and (mask not in rows or record.file == mask):
                rows[mask] = record

        def row(mask: str) -> list[str]:
            facts = rows[mask].facts | {"settings": rows[mask].settings}
            figures = ("" if facts.get(key) is None else format(facts[key], form) for key, form in _FIGURES.items())
            return [csv_text(rows[mask].source), csv_text(mask), *figures]

        text = to_csv(chain([["image", "mask", *_FIGURES]], map(row, sorted(rows))))
        self.write(TABLE, text.encode(errors="backslashreplace"))
        for kind in OUTPUT_FORMATS.values():
            if kind.joined and (parts := [x.file for x in records if x.file.startswith(f"{kind.folder}/")]):
                file, join = kind.joined
                self.write(Record(file), join((self.journal.folder / part).read_bytes() for part in parts))
