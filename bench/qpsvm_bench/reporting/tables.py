"""One table, written as text, Markdown, LaTeX or CSV. Users' names stay text in each."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from qpsvm._util.display import csv_text, plain, text_table

LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"}
LATEX |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
MARKDOWN = re.compile(r"[\\`*_\[\]<|$&~]")


def digits(value: float) -> str:
    """Three significant digits, with no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(rounded)))) if rounded else 0}f}"


@dataclass(frozen=True)
class Column:
    title: str
    format: Callable[[Any], str] = str

    @property
    def numeric(self) -> bool:
        return self.format is not str


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    @property
    def header(self) -> list[str]:
        return [plain(column.title) for column in self.columns]

    @property
    def cells(self) -> list[list[str]]:
        return [
            ["-" if _absent(v) else plain(column.format(v)) for column, v in zip(self.columns, row, strict=True)]
            for row in self.rows
        ]

    def text(self) -> str:
        rows = [self.header, *self.cells]
        widths = [max(len(row[j]) for row in rows) * column.numeric for j, column in enumerate(self.columns)]
        header, *cells = [list(map(str.rjust, row, widths)) for row in rows]
        return text_table(self.title, header, cells)

    def markdown(self) -> str:
        header, *cells = [[MARKDOWN.sub(r"\\\g<0>", c) for c in row] for row in (self.header, *self.cells)]
        rule = ["--:" if column.numeric else "---" for column in self.columns]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *cells))

    def latex(self) -> str:
        escape = str.maketrans(LATEX)
        header, *cells = [" & ".join(c.translate(escape) for c in row) + r" \\" for row in (self.header, *self.cells)]
        align = "".join("r" if column.numeric else "l" for column in self.columns)
        lines = [rf"\begin{{tabular}}{{{align}}}", r"\toprule", header, r"\midrule", *cells, r"\bottomrule"]
        return "\n".join([*lines, "\\end{tabular}\n"])

    def csv(self) -> str:
        """Numbers at full precision."""
        return csv_text(["" if _absent(value) else value for value in row] for row in (self.header, *self.rows))


def _absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
