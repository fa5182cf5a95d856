"""A table in every format. A cell's text stays text in each of them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prettytable import PrettyTable

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"}
)


def printable(text: str) -> str:
    """Without line breaks and a terminal's control codes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def to_csv(rows: Iterable[Sequence[object]]) -> str:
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
