"""Small tables for a terminal, a notebook and a spreadsheet. Whatever a cell holds stays text."""

import csv
import html
import io
import re
from collections.abc import Iterable, Sequence
from numbers import Integral, Real

from rich.cells import cell_len

# Control characters and direction overrides, which a terminal would obey instead of showing.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FIGURE = re.compile(r"[-+]?(\d[\d,]*\.?\d*(e[-+]?\d+)?|inf|nan)( ?(%|m?s))?|-|")
_FORMULA = re.compile(
    r"(?![-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?\Z)[-+=@\t\r].", re.DOTALL
)  # Not +1, or a lone sign.


def plain(text: str) -> str:
    """The text with each control character spelled out, as in `\\x1b`."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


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


def counted(n: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def text_table(title: str, header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, never wrapped or cut. Without a header it is a list of names and values."""
    names, body, right = _cells(header, rows)
    widths = [max(map(cell_len, column)) for column in zip(*filter(None, [names, *body]), strict=True)]

    def line(row: list[str]) -> str:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        padded = (gap + text if flush else text + gap for text, gap, flush in zip(row, gaps, right, strict=True))
        return ("  " + "  ".join(padded)).rstrip()

    head = [names, ["-" * width for width in widths]] if names else []
    return "\n".join([*map(plain, title.splitlines()), *map(line, head + body)])


def html_table(title: str, header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    """The same table for `_repr_html_`."""
    names, body, right = _cells(header, rows)

    def line(row: list[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if flush else "left"}">{html.escape(text)}</{tag}>'
            for text, flush in zip(row, right, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    caption = "<br>".join(html.escape(plain(part)) for part in title.splitlines())
    head = f"<thead>{line(names, 'th')}</thead>" if names else ""
    # The two classes keep a notebook's MathJax from reading dollar signs in a label.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="text-align:left;font-weight:bold">{caption}</caption>'
        f"{head}<tbody>{''.join(line(row, 'td') for row in body)}</tbody></table>"
    )


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """The rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    safe = ([f"'{v}" if isinstance(v, str) and _FORMULA.match(v) else v for v in row] for row in rows)
    csv.writer(out, lineterminator="\n").writerows(safe)
    return out.getvalue()


def _cells(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]]
) -> tuple[list[str], list[list[str]], list[bool]]:
    """The header, the body, and which columns hold figures and so align to the right."""
    names = [cell(name) for name in header or ()]
    body = [[cell(value) for value in row] for row in rows]
    width = len(names or (body[0] if body else ()))
    return names, body, [bool(names) and all(_FIGURE.fullmatch(row[j]) for row in body) for j in range(width)]
