"""Tables of results, in every format. A cell's text stays text in each of them."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from prettytable import PrettyTable

from mmseg_svl.evaluation.protocols import PROTOCOLS

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"}
)
_FIGURES = {"BER": "ber", "Shadow": "shadow_error", "Non-shadow": "non_shadow_error"}
_FIGURES |= {"IoU": "iou", "Precision": "precision", "F1": "f1"}
_HARD_FIGURES = {"Hard BER": "ber", "D20 BER": "d20_ber", "D20 FPR": "d20_fpr", "D20 precision": "d20_precision"}


def printable(text: str) -> str:
    """Without line breaks and a terminal's control codes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def to_csv(rows: Sequence[Sequence[object]]) -> str:
    file = io.StringIO()
    csv.writer(file).writerows(rows)
    return file.getvalue()


class Table(NamedTuple):
    """The first column holds users' names, and the others our figures."""

    header: list[str]
    rows: list[list[str]]
    notes: Sequence[str] = ()

    def _lines(self) -> list[list[str]]:
        return [list(map(printable, row)) for row in (self.header, *self.rows)]

    def terminal(self) -> str:
        header, *rows = self._lines()
        table = PrettyTable(header, align="r")
        table.align[header[0]] = "l"
        table.add_rows(rows)
        return "\n".join([table.get_string(), *map(printable, self.notes)])

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)

        header, *rows = (f"| {' | '.join(map(escape, row))} |" for row in self._lines())
        notes = [f"\n{escape(printable(note))}" for note in self.notes]
        return "\n".join([header, "|:--|" + "--:|" * (len(self.header) - 1), *rows, *notes, ""])

    def latex(self) -> str:
        header, *rows = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in self._lines())
        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        notes = [f"% {printable(note).translate(_LATEX)}" for note in self.notes]
        return "\n".join([*notes, begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])

    def csv(self) -> str:
        return to_csv([self.header, *([csv_text(name), *figures] for name, *figures in self.rows)])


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
        notes.append("holds only 0 and 1, and was read as labels")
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
            row |= {title: figure(result["hard"][key], digits) for title, key in _HARD_FIGURES.items()}
            row["Hard images"] = str(result["hard"]["images"])
        rows.append(row | {"Images": str(result["images"]), "Protocol": result["protocol"]})
    notes = [f"In per cent. Protocol: {PROTOCOLS[results[0]['protocol']].describe()}."]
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
