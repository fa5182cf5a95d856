"""Scoring and comparing folders of predictions, from any method."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmseg_svl.errors import UserError, name_some
from mmseg_svl.evaluation.bootstrap import interval, resampled_bers
from mmseg_svl.evaluation.counts import ImageCounts, count_image
from mmseg_svl.evaluation.protocols import Protocol, find_protocol
from mmseg_svl.evaluation.scores import confusions_of, summarise
from mmseg_svl.imaging.folders import match_folders
from mmseg_svl.imaging.images import read_image, resize
from mmseg_svl.imaging.masks import CUT, check_fit, read_mask, read_prediction
from mmseg_svl.parallel import thread_map
from mmseg_svl.storage import StrPath


@dataclass
class Method:
    name: str
    files: dict[str, Path]
    images: list[ImageCounts] = field(default_factory=list)
    resized: int = 0
    labels: bool = False  # its files hold 0 and 1, not probabilities


class Case(NamedTuple):
    """One image's files, all at the mask's size."""

    mask: np.ndarray
    predictions: list[np.ndarray]
    resized: list[bool]
    rgb: np.ndarray | None
    dark: np.ndarray | None


@dataclass
class Comparison:
    protocol: Protocol
    methods: list[Method]
    masks: dict[str, Path]
    photos: dict[str, Path] | None = None
    regions: dict[str, Path] | None = None

    def read(self, stem: str) -> Case:
        mask = read_mask(self.masks[stem])
        shape = (mask.shape[0], mask.shape[1])
        predictions = [read_prediction(method.files[stem]) for method in self.methods]
        predictions = [(p > 0) * np.uint8(255) if m.labels else p for m, p in zip(self.methods, predictions)]
        rgb = dark = None
        if self.photos:
            rgb = read_image(self.photos[stem])
            check_fit(shape, (rgb.shape[0], rgb.shape[1]), self.masks[stem], self.photos[stem])
            rgb = resize(rgb, shape)
        if self.regions:
            dark = resize(read_mask(self.regions[stem]), shape) > CUT
        return Case(mask, [resize(p, shape) for p in predictions], [p.shape != shape for p in predictions], rgb, dark)

    def _count_one(self, stem: str) -> list[tuple[ImageCounts, bool]] | UserError:
        try:
            case = self.read(stem)
        except UserError as error:
            return error
        counts = [count_image(stem, case.mask, p, self.protocol, case.rgb, case.dark) for p in case.predictions]
        return list(zip(counts, case.resized))

    def count(self) -> None:
        outcomes = list(thread_map(self._count_one, self.masks, ahead=64))
        if errors := [f"\n{outcome}" for outcome in outcomes if isinstance(outcome, UserError)]:
            raise UserError(f"Nothing was scored, since {len(errors)} file(s) are unusable:{name_some(errors, 20, '')}")
        for index, method in enumerate(self.methods):
            own = [outcome[index] for outcome in outcomes if isinstance(outcome, list)]
            method.images, method.resized = [counts for counts, _ in own], sum(resized for _, resized in own)

    def results(self, seed: int = 0) -> list[dict[str, Any]]:
        """Each method's summary, with intervals for its BER and for its difference from each earlier method."""
        confusions = [confusions_of(method.images, self.protocol.prediction_cut) for method in self.methods]
        samples = resampled_bers(confusions, self.protocol, seed)
        results: list[dict[str, Any]] = []
        for method, own in zip(self.methods, samples):
            result: dict[str, Any] = {"name": method.name} | summarise(method.images, self.protocol)
            result |= {"ber_interval": interval(own), "resized": method.resized, "labels": method.labels}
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


def _method_names(folders: Sequence[StrPath]) -> list[str]:
    """The shortest ends of the paths that tell the folders apart."""
    paths = [Path(os.path.abspath(folder)).parts for folder in folders]
    for length in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-length:]) for parts in paths]
        if len(set(names)) == len(set(paths)):
            break
    return names


def compare_folders(
    predictions: Sequence[StrPath],
    masks: StrPath,
    images: StrPath | None = None,
    regions: StrPath | None = None,
    protocol: str = "default",
) -> Comparison:
    """Count each folder of predictions against the masks. `regions` holds masks of recommended dark regions."""
    if regions and not images:
        raise UserError("The dark-region analysis needs the photographs too: add --images.")
    mask_files, *others = match_folders([masks, *predictions, *filter(None, [images, regions])])
    methods = [Method(name, files) for name, files in zip(_method_names(predictions), others)]
    comparison = Comparison(find_protocol(protocol), methods, mask_files, *others[len(methods) :])
    comparison.count()
    for method in methods:
        levels = np.sum([image.histogram for image in method.images], axis=(0, 1))
        method.labels = bool(levels[1] and not levels[2:].any())
    # That is known only once the whole folder is read.
    if any(method.labels for method in methods):
        comparison.count()
    return comparison
