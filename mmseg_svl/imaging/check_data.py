"""Looking over a labelled set before any time is spent on it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmseg_svl.imaging.drawing import contact_sheet, overlay
from mmseg_svl.imaging.images import intensity, read_image, resize, shrink, signature, write_image
from mmseg_svl.imaging.mask_sets import MaskOptions, read_set, survey_file
from mmseg_svl.imaging.masks import CUT, MaskReading, fit_to_image
from mmseg_svl.imaging.pairing import Pair, list_by_stem, unpaired
from mmseg_svl.imaging.stored import Bands, Shape
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.parallel import attempt_each, thread_map
from mmseg_svl.utils.storage import StrPath

_SHEET_PICTURES = 48
_SAME_PICTURE = 0.995  # the product of two signatures
_BRIGHTER = 1.1


class Inspection(NamedTuple):
    pair: Pair
    shape: Shape
    resized: bool
    soft: bool
    shadow_ratio: float
    inverted: bool
    signature: np.ndarray


@dataclass
class DataReport:
    pairs: list[Inspection]
    errors: list[str]
    reading: MaskReading = MaskReading()
    bands: Bands | None = None

    def duplicates(self) -> list[list[int]]:
        """Groups of pairs with the same picture, be it re-saved or resized."""
        signatures = np.array([pair.signature for pair in self.pairs])
        group_of = np.arange(len(signatures))
        for start in range(0, len(signatures), 1024):
            same = signatures[start : start + 1024] @ signatures[: start + 1024].T > _SAME_PICTURE
            for index in np.flatnonzero(same.any(1)):
                group_of[start + index] = group_of[same[index].argmax()]
        groups = defaultdict(list)
        for position, group in enumerate(group_of):
            groups[group].append(position)
        return [members for members in groups.values() if len(members) > 1]

    def warnings(self) -> list[str]:
        findings: dict[str, list] = {
            "Masks that are resized to their images": [p.pair.mask for p in self.pairs if p.resized],
            "Empty masks": [p.pair.mask for p in self.pairs if p.shadow_ratio == 0],
            "Masks that cover the whole image": [p.pair.mask for p in self.pairs if p.shadow_ratio == 1],
            "Masks that look inverted, being brighter inside": [p.pair.mask for p in self.pairs if p.inverted],
            "Duplicate images": [name_some([self.pairs[i].pair.image for i in g], 5, " = ") for g in self.duplicates()],
        }
        return [f"{title} ({len(items)}): {name_some(items)}" for title, items in findings.items() if items]

    def summary(self) -> str:
        if not self.pairs:
            return "No usable pairs."
        shapes = sorted((pair.shape for pair in self.pairs), key=lambda shape: shape[0] * shape[1])
        soft, ratios = sum(pair.soft for pair in self.pairs), [pair.shadow_ratio for pair in self.pairs]
        return (
            f"{len(self.pairs)} usable pairs, from {shapes[0][1]}×{shapes[0][0]} to {shapes[-1][1]}×{shapes[-1][0]}. "
            f"In the masks, {self.reading.describe()}; {soft} have soft edges, which are cut at a half. "
            f"Shadow covers {np.mean(ratios):.1%} of an image on average ({min(ratios):.1%} to {max(ratios):.1%})."
        )


def _inspect(reading: MaskReading, bands: Bands | None, pair: Pair) -> Inspection:
    rgb, stored = read_image(pair.image, bands), reading.read(pair.mask)
    levels, ignored = fit_to_image(stored, pair.mask, pair.image, rgb.shape[:2])
    grey, mask = intensity(rgb), levels > CUT
    ratio = np.count_nonzero(mask) / max(1, mask.size - (0 if ignored is None else np.count_nonzero(ignored)))
    inverted = bool(0 < ratio < 1 and grey[mask].mean() > _BRIGHTER * grey[~mask].mean())
    soft = bool(np.count_nonzero(levels) != np.count_nonzero(levels == 255))
    return Inspection(pair, mask.shape, stored.levels.shape != mask.shape, soft, ratio, inverted, signature(grey))


def _reading_of(files: list[StrPath], options: MaskOptions) -> MaskReading:
    try:
        return read_set(files, options)
    except UserError:
        # Damaged files are reported with their pairs, and the others are still checked.
        readable = [found.path for found in attempt_each(survey_file, files) if not isinstance(found, UserError)]
        if len(readable) == len(files):
            raise
        return read_set(readable, options)


def check_data(images: StrPath, masks: StrPath, options: MaskOptions, bands: Bands | None = None) -> DataReport:
    """Read every pair in full, and report all that is wrong at once."""
    mask_files, (image_files,) = list_by_stem(masks, [images], options.labels)
    errors = [f"{file}: has no mask in {masks}." for file in unpaired(image_files, mask_files)]
    errors += [f"{file}: has no image in {images}." for file in unpaired(mask_files, image_files)]
    pairs = [Pair(stem, file, mask_files[stem]) for stem, file in image_files.items() if stem in mask_files]
    try:
        reading = _reading_of([pair.mask for pair in pairs], options)
    except UserError as error:
        return DataReport([], [*errors, str(error)])
    outcomes = list(attempt_each(partial(_inspect, reading, bands), pairs))
    errors += [str(outcome) for outcome in outcomes if isinstance(outcome, UserError)]
    return DataReport([outcome for outcome in outcomes if isinstance(outcome, Inspection)], errors, reading, bands)


def write_contact_sheet(report: DataReport, file: Path) -> None:
    """Each mask on its image: the suspect pairs first, then a spread of the others."""

    def draw(inspection: Inspection) -> tuple[str, np.ndarray]:
        rgb = shrink(read_image(inspection.pair.image, report.bands), 256)
        levels = resize(report.reading.read(inspection.pair.mask).levels, rgb.shape[:2])
        note = "INVERTED? " if inspection.inverted else "EMPTY " if inspection.shadow_ratio == 0 else ""
        return note + inspection.pair.name, overlay(rgb, levels > CUT)

    pairs = report.pairs
    suspect = [pair for pair in pairs if pair.inverted or pair.shadow_ratio == 0][: _SHEET_PICTURES // 2]
    names = {pair.pair.name for pair in suspect}
    others = [pair for pair in pairs if pair.pair.name not in names]
    chosen = suspect + others[:: max(1, len(others) // _SHEET_PICTURES)]
    write_image(file, contact_sheet(list(thread_map(draw, chosen[:_SHEET_PICTURES]))))
