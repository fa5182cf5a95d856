"""A comparison as one page that opens offline."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_svl.evaluation.counts import INTENSITY_BAND
from mmseg_svl.evaluation.folders import Comparison
from mmseg_svl.evaluation.scores import ber_by_threshold, confusions_of, rates
from mmseg_svl.evaluation.tables import differences_table, figure, results_table
from mmseg_svl.imaging.drawing import dark_error_map, error_map
from mmseg_svl.imaging.images import encode_image, shrink
from mmseg_svl.utils.storage import write_texts

_WORST = 12
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
FORMATS = {"json": "results.json", "csv": "results.csv", "markdown": "results.md", "latex": "results.tex"}


def format_results(results: list[dict[str, Any]], kind: str) -> str:
    """The results as `"terminal"`, or as one of `FORMATS`."""
    if kind == "json":
        return json.dumps(results, indent=1, allow_nan=False) + "\n"
    with_differences = len(results) > 1 and kind != "csv"
    tables = [results_table(results), *([differences_table(results)] if with_differences else [])]
    return "\n".join(getattr(table, kind)() for table in tables)


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _picture(pixels: np.ndarray) -> str:
    return _data_url("jpeg", encode_image(shrink(pixels, 400), ".jpg"))


def _plot(x: np.ndarray, curves: Sequence[Any], x_label: str, y_label: str, mark: int | None = None) -> str:
    """Lines with no legend: the page names the methods, in any script."""
    from matplotlib.figure import Figure

    chart = Figure(figsize=(4.6, 3), layout="constrained")
    axes = chart.subplots()
    for index, curve in enumerate(curves):
        values = np.array(curve, dtype=float)
        if y_label == "Images":
            axes.bar(x, values, width=INTENSITY_BAND * 0.9, color="#8894a0")
        else:
            axes.plot(x, values, color=_COLOURS[index % len(_COLOURS)], marker="." if len(x) < 50 else None)
    if mark is not None:
        axes.axvline(mark, color="#888888", linestyle=":")
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(0, 255), ylim=(0, None), xticks=[0, 64, 128, 192, 255])
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    data = io.BytesIO()
    chart.savefig(data, format="svg")
    return _data_url("svg+xml", data.getvalue())


def _plots(comparison: Comparison, results: list[dict[str, Any]]) -> dict[str, str]:
    curves = [ber_by_threshold(method.images, comparison.protocol) for method in comparison.methods]
    cut = comparison.protocol.prediction_cut
    plots = {"BER by threshold": _plot(np.arange(255), curves, "Threshold on the prediction", "BER (%)", cut)}
    if comparison.photos:
        bands = np.arange(INTENSITY_BAND / 2, 256, INTENSITY_BAND)
        curves = [result["ber_by_intensity"] for result in results]
        plots["BER by intensity"] = _plot(bands, curves, "Pixel intensity", "BER (%)")
        plots["Images by intensity"] = _plot(bands, [results[0]["intensity_histogram"]], "Mean intensity", "Images")
    return plots


def _worst_cases(comparison: Comparison) -> list[dict[str, Any]]:
    """The images that add most to the pooled BER, over all methods."""
    protocol = comparison.protocol
    confusions = np.stack([confusions_of(method.images, protocol.prediction_cut) for method in comparison.methods])
    errors = np.stack([confusions[..., 0, 1], confusions[..., 1, 0]], axis=-1)
    harm = (errors / np.maximum(confusions[0].sum((0, 2)), 1)).sum((0, 2))
    stems, cases = list(comparison.masks), []
    for index in np.argsort(-harm, kind="stable")[:_WORST]:
        case = comparison.read(stems[index])
        truth = case.mask.levels > protocol.mask_cut
        panels = [] if case.rgb is None else [("Photograph", case.rgb)]
        panels.append(("Truth", truth * np.uint8(255)))
        for method, prediction, ber in zip(comparison.methods, case.levels, rates(confusions[:, index])["ber"]):
            mask = prediction > protocol.prediction_cut
            if case.mask.ignored is not None:
                mask &= ~case.mask.ignored
            wrong = error_map(truth, mask) if case.dark is None else dark_error_map(truth, mask, case.dark)
            panels += [(method.name, prediction), (f"Errors, BER {figure(None if np.isnan(ber) else ber, 1)}", wrong)]
        cases.append({"name": stems[index], "panels": [(caption, _picture(pixels)) for caption, pixels in panels]})
    return cases


def write_report(comparison: Comparison, results: list[dict[str, Any]], folder: Path) -> Path:
    """Write `index.html`, and the table in every format beside it."""
    import jinja2

    template = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = template.get_template("report.html").render(
        results=results,
        table=results_table(results, digits=2),
        differences=differences_table(results, digits=2),
        colours=_COLOURS,
        plots=_plots(comparison, results),
        cases=_worst_cases(comparison),
        with_regions=bool(comparison.regions),
        files=FORMATS.values(),
    )
    tables = {folder / name: format_results(results, kind) for kind, name in FORMATS.items()}
    write_texts({folder / "index.html": page} | tables)
    return folder / "index.html"
