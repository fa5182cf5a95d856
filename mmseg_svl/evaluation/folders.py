"""Scoring and comparing folders of predictions, from any method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmseg_svl.evaluation.bootstrap import interval, resampled_bers
from mmseg_svl.evaluation.counts import ImageCounts, count_image
from mmseg_svl.evaluation.predictions import Method, Prediction, recorded_decision
from mmseg_svl.evaluation.protocols import Protocol, find_protocol
from mmseg_svl.evaluation.scores import confusions_of, summarise
from mmseg_svl.imaging.folders import distinct_ends
from mmseg_svl.imaging.images import read_image, resize
from mmseg_svl.imaging.mask_sets import MaskOptions, decide, read_set
from mmseg_svl.imaging.mask_survey import Survey, survey
from mmseg_svl.imaging.masks import CUT, Drawing, Mask, MaskReading, check_fit, read_drawing
from mmseg_svl.imaging.pairing import match_folders
from mmseg_svl.imaging.stored import Bands
from mmseg_svl.utils.errors import UserError, refuse_all
from mmseg_svl.utils.parallel import attempt_each
from mmseg_svl.utils.storage import StrPath


class Case(NamedTuple):
    """One image's files. The arrays have the mask's size."""

    drawing: Drawing
    mask: Mask
    predictions: list[Prediction]
    levels: list[np.ndarray]
    rgb: np.ndarray | None
    dark: np.ndarray | None


class _Tally(NamedTuple):
    """What one prediction leaves behind."""

    counts: ImageCounts
    resized: bool
    peak: float
    white: float
    has_colour: bool


@dataclass
class Comparison:
    protocol: Protocol
    methods: list[Method]
    masks: Mapping[str, StrPath]
    photos: dict[str, Path] | None = None
    regions: dict[str, Path] | None = None
    bands: Bands | None = None
    reading: MaskReading = MaskReading()
    region_reading: MaskReading = MaskReading()

    def read(self, stem: str) -> Case:
        drawing = read_drawing(self.masks[stem])
        shape = (drawing.pixels.shape[0], drawing.pixels.shape[1])
        predictions = [method.read(stem) for method in self.methods]
        rgb = dark = None
        if self.photos:
            rgb = read_image(self.photos[stem], self.bands)
            check_fit(shape, (rgb.shape[0], rgb.shape[1]), self.masks[stem], self.photos[stem])
            rgb = resize(rgb, shape)
        if self.regions:
            dark = resize(self.region_reading.read(self.regions[stem]).levels, shape) > CUT
        levels = [resize(prediction.levels, shape) for prediction in predictions]
        return Case(drawing, self.reading.apply(drawing), predictions, levels, rgb, dark)

    def _count_one(self, stem: str) -> tuple[Survey, list[_Tally]]:
        case = self.read(stem)
        tallies = []
        for stored, levels in zip(case.predictions, case.levels):
            counts = count_image(stem, case.mask.levels, levels, self.protocol, case.rgb, case.dark, case.mask.ignored)
            tallies.append(_Tally(counts, stored.levels.shape != levels.shape, *stored[1:]))
        return survey(case.drawing, self.masks[stem]), tallies

    def _count_all(self) -> list[Survey]:
        surveys, tallies = zip(*refuse_all(attempt_each(self._count_one, self.masks)))
        for method, own in zip(self.methods, zip(*tallies)):
            counts, resized, peaks, whites, colours = zip(*own)
            method.images, method.resized = list(counts), sum(resized)
            method.settle(max(peaks), set(whites), any(colours))
        return list(surveys)

    def count(self, options: MaskOptions | None = None) -> None:
        """Without `options`, the masks' reading is the one given. With them, it is decided from the masks.

        A folder's reading is known only once it is all read. So count as 0/255, and again only if that was wrong.
        """
        if self.regions:
            self.region_reading = read_set(self.regions.values(), MaskOptions())
        assumed, surveys = self.reading, self._count_all()
        self.reading = decide(surveys, options) if options else assumed
        if replace(self.reading, label=assumed.label) != assumed or any(method.reading for method in self.methods):
            self._count_all()

    def results(self, seed: int = 0) -> list[dict[str, Any]]:
        """Each method's summary, with intervals for its BER and for its difference from each earlier method."""
        confusions = [confusions_of(method.images, self.protocol.prediction_cut) for method in self.methods]
        samples = resampled_bers(confusions, self.protocol, seed)
        results: list[dict[str, Any]] = []
        for method, own in zip(self.methods, samples):
            result: dict[str, Any] = {"name": method.name} | summarise(method.images, self.protocol)
            result |= {"ber_interval": interval(own), "resized": method.resized, "labels": method.labels}
            result |= {"masks": self.reading.describe(), "crf": None, "threshold": None} | method.decision
            result["differences"] = [
                {
                    "name": other["name"],
                    "ber": None if result["ber"] is None else result["ber"] - other["ber"],
                    "interval": interval(own - theirs),
                }
                for other, theirs in zip(results, samples)
            ]
            results.append(result)
        return results


def compare_folders(
    predictions: Sequence[StrPath],
    masks: StrPath,
    images: StrPath | None = None,
    regions: StrPath | None = None,
    protocol: str = "default",
    options: MaskOptions | None = None,
    bands: Bands | None = None,
) -> Comparison:
    """Count each folder of predictions against the masks. `regions` holds masks of recommended dark regions."""
    if regions and not images:
        raise UserError("The dark-region analysis needs the photographs too: add --images.")
    options = options or MaskOptions()
    mask_files, others = match_folders(masks, [*predictions, *filter(None, [images, regions])], options.labels)
    methods = [
        Method(name, files, recorded_decision(Path(folder).absolute()))
        for name, files, folder in zip(distinct_ends(predictions), others, predictions)
    ]
    photos, dark_regions = (*others[len(methods) :], None, None)[:2]
    comparison = Comparison(find_protocol(protocol), methods, mask_files, photos, dark_regions, bands)
    comparison.count(options)
    return comparison
