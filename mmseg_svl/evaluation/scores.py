"""From counts to figures, in per cent. A rate with no pixels under it is NaN here, and None in results."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmseg_svl.evaluation.counts import INTENSITY_BAND, ImageCounts, confusion_at
from mmseg_svl.evaluation.protocols import Protocol

_HARD_SHARE = 0.2


def _divide(numerator: Any, denominator: Any) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(numerator, denominator)


def defined(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def rates(confusion: np.ndarray) -> dict[str, np.ndarray]:
    (true_other, false_shadow), (missed, found) = np.moveaxis(confusion, (-2, -1), (0, 1))
    shadow_error = _divide(100 * missed, missed + found)
    non_shadow_error = _divide(100 * false_shadow, false_shadow + true_other)
    return {
        "ber": (shadow_error + non_shadow_error) / 2,
        "shadow_error": shadow_error,
        "non_shadow_error": non_shadow_error,
        "iou": _divide(100 * found, found + missed + false_shadow),
        "precision": _divide(100 * found, found + false_shadow),
        "f1": _divide(200 * found, 2 * found + missed + false_shadow),
    }


def confusions_of(images: Sequence[ImageCounts], cut: int) -> np.ndarray:
    return confusion_at(np.array([image.histogram for image in images], np.uint32).reshape(-1, 2, 256), cut)


def aggregate(confusions: np.ndarray, protocol: Protocol, repeats: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The rates of a set, from its images' confusions. The bootstrap counts each image `repeats` times."""
    repeats = np.ones(len(confusions), np.int64) if repeats is None else repeats
    if not protocol.per_image:
        return rates(np.tensordot(repeats, confusions, 1))
    each = rates(confusions)
    repeats = repeats * ~np.isnan(each["ber"])
    return {name: _divide(repeats @ np.nan_to_num(rate), repeats @ ~np.isnan(rate)) for name, rate in each.items()}


def hard_subset(images: Sequence[ImageCounts]) -> list[ImageCounts]:
    """SVL's section 4.5: of each data set, the fifth with the most dark pixels that are not shadow."""
    from scipy.stats import rankdata  # slow to import

    by_dataset = defaultdict(list)
    for image in images:
        if image.photo is not None:
            by_dataset[image.dataset].append((image, image.photo.dark_ratios))
    subset = []
    for members in by_dataset.values():
        ranks = rankdata([-ratios for _, ratios in members], axis=0).sum(1)
        order = sorted(range(len(members)), key=lambda index: (ranks[index], members[index][0].name))
        subset += [members[index][0] for index in order[: round(_HARD_SHARE * len(members))]]
    return subset


def _hard_figures(images: Sequence[ImageCounts], protocol: Protocol) -> dict[str, Any]:
    subset, is_merged = hard_subset(images), len({image.dataset for image in images}) > 1
    whole = rates(confusions_of(subset, protocol.prediction_cut).sum(0))
    darkest = rates(sum((image.photo.darkest for image in subset if image.photo), np.zeros((2, 2), np.int64)))
    return {
        "ber": defined(whole["ber"]),
        "d20_ber": defined(darkest["ber"]),
        "d20_fpr": defined(darkest["non_shadow_error"]),
        "d20_precision": defined(darkest["precision"]),
        "images": len(subset),
        "names": sorted(f"{image.dataset}/{image.name}" if is_merged else image.name for image in subset),
    }


def _region_figures(regions: np.ndarray) -> dict[str, float | None]:
    (pixels, errors, intensity), inside = regions.T, 1
    return {
        "pixel_share": defined(_divide(100 * pixels[inside], pixels.sum())),
        "error_share": defined(_divide(100 * errors[inside], errors.sum())),
        "intensity_inside": defined(_divide(intensity, pixels)[inside]),
        "intensity_outside": defined(_divide(intensity, pixels)[1 - inside]),
    }


def summarise(images: Sequence[ImageCounts], protocol: Protocol) -> dict[str, Any]:
    """Every figure of a set, as plain data. It doesn't depend on the images' order."""
    images = sorted(images, key=lambda image: (image.dataset, image.name))
    confusions = confusions_of(images, protocol.prediction_cut)
    result: dict[str, Any] = {name: defined(rate) for name, rate in aggregate(confusions, protocol).items()}
    result |= {"images": len(images), "protocol": protocol.name}
    names = "\n".join(sorted(image.name for image in images))
    result["names_sha256"] = hashlib.sha256(names.encode(errors="backslashreplace")).hexdigest()
    if protocol.per_image:
        result["left_out"] = int(np.isnan(rates(confusions)["ber"]).sum())
    if photos := [image.photo for image in images if image.photo]:
        result["hard"] = _hard_figures(images, protocol)
        result["ber_by_intensity"] = list(map(defined, rates(np.sum([p.by_intensity for p in photos], 0))["ber"]))
        bands = [int(photo.mean_intensity // INTENSITY_BAND) for photo in photos]
        result["intensity_histogram"] = np.bincount(bands, minlength=256 // INTENSITY_BAND).tolist()
    if regions := [photo.regions for photo in photos if photo.regions is not None]:
        result["dark_regions"] = _region_figures(np.sum(regions, axis=0))
    return result


def ber_by_threshold(images: Sequence[ImageCounts], protocol: Protocol) -> np.ndarray:
    """The BER at each cut of the prediction, from 0 to 254."""
    histograms = np.stack([image.histogram for image in images])
    if not protocol.per_image:
        histograms = histograms.sum(0, dtype=np.int64, keepdims=True)
    return np.array([aggregate(confusion_at(histograms, cut), protocol)["ber"] for cut in range(255)])
