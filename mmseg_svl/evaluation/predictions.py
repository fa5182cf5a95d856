"""A folder of one method's predictions. Unlike a mask's, their values are probabilities: nearly black is no shadow."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmseg_svl.evaluation.counts import ImageCounts
from mmseg_svl.imaging.mask_sets import MaskOptions, read_set
from mmseg_svl.imaging.masks import MaskReading, read_drawing
from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS
from mmseg_svl.imaging.tones import full_scale
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.journal import Journal


class Prediction(NamedTuple):
    levels: np.ndarray
    peak: float  # its highest stored value
    white: float  # the value that was read as certain
    has_colour: bool


def _up_to(white: float) -> MaskReading:
    return MaskReading(shadow=((white,),))


@dataclass
class Method:
    name: str
    files: dict[str, Path]
    decision: dict[str, Any] = field(default_factory=dict)  # the CRF and the threshold that made it, where known
    images: list[ImageCounts] = field(default_factory=list)
    resized: int = 0
    labels: bool = False  # its files hold classes, not probabilities
    reading: MaskReading | None = None  # where the files' type doesn't give their scale

    def read(self, stem: str) -> Prediction:
        drawing = read_drawing(self.files[stem])
        pixels, missing = drawing.pixels, drawing.stored.missing
        present, white = pixels if missing is None else pixels[~missing], full_scale(pixels.dtype)
        if pixels.dtype.kind != "u" and present.min(initial=0) < 0:
            raise UserError(f"{self.files[stem]}: holds negative values. Save probabilities, not logits.")
        levels = (self.reading or _up_to(white)).apply(drawing).levels
        return Prediction(levels, float(present.max(initial=0)), white, pixels.ndim == 3)

    def settle(self, peak: float, whites: set[float], has_colour: bool) -> None:
        """Choose the reading from what the whole folder holds."""
        self.labels = has_colour or (peak == 1 and whites != {1})
        if has_colour:
            self.reading = read_set(self.files.values(), MaskOptions())
        elif self.labels:
            self.reading = _up_to(1)
        elif (peak == 255 and whites != {255}) or (2 < peak <= 255 and whites == {1}):
            self.reading = _up_to(255)  # 8-bit levels in a deeper file


def recorded_decision(folder: Path) -> dict[str, Any]:
    """What `predict` or `test.py` recorded of a folder of masks, or of the probabilities in one."""
    records = Journal(folder.parent if folder.name == OUTPUT_FORMATS["prob"].folder else folder).records()
    found = {(record.facts.get("crf"), record.facts.get("threshold")) for record in records if record.source}
    return dict(zip(("crf", "threshold"), found.pop())) if len(found) == 1 else {}
