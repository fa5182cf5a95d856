"""The tables of a comparison."""

from collections.abc import Sequence
from typing import Any

from mmseg_svl.evaluation.protocols import PROTOCOLS
from mmseg_svl.utils.tables import Table

_FIGURES = {"BER": "ber", "Shadow": "shadow_error", "Non-shadow": "non_shadow_error"}
_FIGURES |= {"IoU": "iou", "Precision": "precision", "F1": "f1"}
HARD_FIGURES = {"Hard BER": "ber", "D20 BER": "d20_ber", "D20 FPR": "d20_fpr", "D20 precision": "d20_precision"}


def figure(value: float | None, digits: int = 4) -> str:
    return "undefined" if value is None else f"{value:.{digits}f}"


def _interval(bounds: list[float] | None, digits: int) -> str:
    return "undefined" if bounds is None else f"[{figure(bounds[0], digits)}, {figure(bounds[1], digits)}]"


def _notes(result: dict[str, Any]) -> list[str]:
    notes = []
    if result.get("left_out"):
        notes.append(f"{result['left_out']} image(s) lack a class and are left out of the mean")
    if result.get("resized"):
        notes.append(f"{result['resized']} prediction(s) were resized to their masks")
    if result.get("labels"):
        notes.append("holds labels, not probabilities")
    if regions := result.get("dark_regions"):
        pixels, errors, inside, outside = (figure(value, 1) for value in regions.values())
        notes.append(
            f"the dark regions hold {pixels}% of the pixels and {errors}% of the errors; "
            f"mean intensity {inside} inside and {outside} outside"
        )
    return [f"{result['name']}: {note}." for note in notes]


def results_table(results: Sequence[dict[str, Any]], digits: int = 4) -> Table:
    """A row for each summary."""
    rows = []
    for result in results:
        row = {"Name": result["name"]}
        for title, key in _FIGURES.items():
            row[title] = figure(result[key], digits)
            if f"{key}_interval" in result:
                row["95% interval"] = _interval(result[f"{key}_interval"], digits)
        if "hard" in result:
            row |= {title: figure(result["hard"][key], digits) for title, key in HARD_FIGURES.items()}
            row["Hard images"] = str(result["hard"]["images"])
        rows.append(row | {"Images": str(result["images"]), "Protocol": result["protocol"]})
    notes = [f"In per cent. Protocol: {PROTOCOLS[results[0]['protocol']].describe()}."]
    if "masks" in results[0]:
        notes.append(f"In the masks, {results[0]['masks']}.")
    return Table(list(rows[0]), [list(row.values()) for row in rows], notes + [n for r in results for n in _notes(r)])


def differences_table(results: Sequence[dict[str, Any]], digits: int = 4) -> Table:
    """A row for each pair of methods."""
    rows = [
        [f"{result['name']} minus {other['name']}", figure(other["ber"], digits), _interval(other["interval"], digits)]
        + [str(result["images"]), result["protocol"]]
        for result in results
        for other in result["differences"]
    ]
    note = "An interval that holds 0 means that these images don't tell the two methods apart."
    return Table(["Pair", "BER difference", "Paired 95% interval", "Images", "Protocol"], rows, [note])
