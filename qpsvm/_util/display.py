"""Tables for a terminal, a notebook, a paper and a spreadsheet. Whatever a cell holds stays text."""

import csv
import html
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

# Control characters and direction overrides, which a terminal would obey instead of showing.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FIGURE = re.compile(r"[-+]?(\d[\d,]*\.?\d*(e[-+]?\d+)?|inf|nan)( ?(%|m?s))?|-|")
# What a spreadsheet would run: not a number such as +1, or a lone sign.
_FORMULA = re.compile(r"(?![-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?\Z)[-+=@\t\r].", re.DOTALL)
_MARKDOWN = re.compile(r"[\\`*_\[\]<|$&~]")


def plain(text: str) -> str:
    """The text with each control character spelled out, as in `\\x1b`."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def plain_lines(text: str) -> str:
    """`plain`, for a text whose line breaks are meant."""
    return "\n".join(map(plain, text.split("\n")))


def cell(value: object) -> str:
    """A value as a table shows it: thousands marked, six significant digits, a dash for None."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return f"{float(value):.6g}"
    return plain(str(value))


def digits(value: float) -> str:
    """Three significant digits, with no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(rounded)))) if rounded else 0}f}"


def counted(n: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


@dataclass(frozen=True)
class Column:
    """A column of figures with a format of its own, which shows None and NaN as a dash."""

    title: str
    format: Callable[[Any], str]

    def cell(self, value: object) -> str:
        return "-" if _absent(value) else plain(self.format(value))


class Table:
    """Rows under a header of titles or Columns. Without a header it is a list of names and values.

    `bold` holds places in the rows. The first `keys` columns say what a row is about.
    """

    def __init__(
        self,
        title: str,
        header: Sequence[str | Column] | None,
        rows: Iterable[Sequence[Any]],
        note: str = "",
        *,
        bold: Collection[tuple[int, int]] = (),
        keys: int = 1,
    ) -> None:
        self.title, self.rows, self.note, self.bold, self.keys = title, list(rows), note, set(bold), keys
        self.names = [cell(column.title if isinstance(column, Column) else column) for column in header or ()]
        columns = header or [""] * max(map(len, self.rows), default=0)
        formats = [column.cell if isinstance(column, Column) else cell for column in columns]
        self.body = [[show(value) for show, value in zip(formats, row, strict=True)] for row in self.rows]
        self.right = [
            isinstance(column, Column) or (bool(header) and all(_FIGURE.fullmatch(row[j]) for row in self.body))
            for j, column in enumerate(columns)
        ]

    def text(self) -> str:
        """Aligned columns, never wrapped or cut."""
        from rich.cells import cell_len

        widths = [max(map(cell_len, column)) for column in zip(*filter(None, [self.names, *self.body]), strict=True)]

        def line(row: list[str]) -> str:
            gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
            cells = zip(row, gaps, self.right, strict=True)
            return "".join(f"  {gap}{text}" if right else f"  {text}{gap}" for text, gap, right in cells).rstrip()

        head = [self.names, ["-" * width for width in widths]] if self.names else []
        return "\n".join([*map(plain, self.title.splitlines()), *map(line, head + self.body)])

    def html(self) -> str:
        def line(row: list[str], tag: str) -> str:
            cells = (
                f'<{tag} style="text-align:{"right" if right else "left"}">{text}</{tag}>'
                for text, right in zip(row, self.right, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        caption = html.escape(plain_lines(self.title)).replace("\n", "<br>")
        names, *body = self._marked(html.escape, "<strong>{}</strong>")
        head = f"<thead>{line(names, 'th')}</thead>" if names else ""
        # The two classes keep a notebook's MathJax from reading dollar signs in a label.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f'<caption style="text-align:left;font-weight:bold">{caption}</caption>'
            f"{head}<tbody>{''.join(line(row, 'td') for row in body)}</tbody></table>"
        )

    def markdown(self) -> str:
        names, *body = self._marked(lambda text: _MARKDOWN.sub(r"\\\g<0>", text), "**{}**")
        rule = ["--:" if right else "---" for right in self.right]
        return "".join(f"| {' | '.join(row)} |\n" for row in (names, rule, *body))

    def _marked(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header and then the body, in a markup language."""
        return [
            [bold.format(escape(text)) if (i, j) in self.bold else escape(text) for j, text in enumerate(row)]
            for i, row in enumerate((self.names, *self.body), -1)
        ]

    def latex(self) -> str:
        from qpsvm._util.latex import tabulars

        return tabulars(self.names, self.body, self.right, self.bold, self.keys)

    def csv(self) -> str:
        """Numbers at full precision."""
        return csv_text(["" if _absent(value) else value for value in row] for row in (self.names, *self.rows))


def text_table(title: str, header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    return Table(title, header, rows).text()


def html_table(title: str, header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    return Table(title, header, rows).html()


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """The rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    safe = ([f"'{v}" if isinstance(v, str) and _FORMULA.match(v) else v for v in row] for row in rows)
    csv.writer(out, lineterminator="\n").writerows(safe)
    return out.getvalue()


def _absent(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
