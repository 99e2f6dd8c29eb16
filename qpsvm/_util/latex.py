"""A table in LaTeX that fits the page of a plain `article`, and needs no package but booktabs.

A wide one gets smaller type, and cells may be wrapped. What is still too wide or too long becomes several tabulars.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

WIDTH, LINES, INDENT = 345.0, 40, 15.0
"""Of `article` at 10 pt: its text's width in points, the lines that leave room for a caption, and its indent."""
WORD_EMS, TITLE_EMS = 10.0, 4.0
"""The longest word that is kept whole, and the longest title over a narrower column."""
BOLD = 1.17
"""How much wider bold type is."""
_EMS = {" .,:;!|'[]ilfj-": 0.34, "()rstI": 0.4, "0123456789acegoz/*$?_{}\\^~": 0.51, "bdhknpquvxy": 0.56}
_EMS |= {"+=<>&w\N{PLUS-MINUS SIGN}ABCDEFGHJKLNOPQRSTUVXYZ": 0.79, "m%#": 0.84}
"""Upper bounds on the widths of Computer Modern's characters."""
_WIDEST = 1.03
_WIDTHS = {character: ems for characters, ems in _EMS.items() for character in characters}

_NAMES = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES = {sign: rf"\text{name}{{}}" for sign, name in _NAMES.items()}
_ESCAPES |= {sign: rf"\{sign}" for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*`"}
_ESCAPES |= {"\N{PLUS-MINUS SIGN}": r"$\pm$"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho - sigma tau upsilon phi"
_ESCAPES |= {chr(0x3B1 + k): rf"$\{name}$" for k, name in enumerate(f"{_GREEK} chi psi omega".split()) if name != "-"}
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæøÆØłŁ]")
"""Once decomposed, the letters beyond ASCII that pdflatex sets without a package."""


class _Setting(NamedTuple):
    command: str
    em: float
    """Points. Small sizes of Computer Modern are wider than their names."""
    gap: float
    """Points between two columns."""
    line_ems: float = 15.0
    stacked: bool = False
    """Whether a figure's spread goes beneath it."""


NORMAL, SMALL = _Setting("", 10.0, 12.0), _Setting(r"\footnotesize\setlength{\tabcolsep}{3.5pt}", 8.5, 7.0)
SETTINGS = [NORMAL, *(SMALL._replace(line_ems=ems, stacked=on) for on in (False, True) for ems in (15.0, 10.0, 7.5))]
"""The first of those that take the fewest lines is used."""
LINES_APART = 8
"""What one more tabular costs a reader, in lines."""
END = r"\end{tabular}"


def tabulars(
    names: Sequence[str],
    body: Sequence[Sequence[str]],
    right: Sequence[bool],
    bold: Collection[tuple[int, int]] = (),
    keys: int = 1,
) -> str:
    """`bold` holds places in the body. The first `keys` columns are repeated in each tabular."""
    layouts = [_Layout(names, body, right, bold, keys, setting) for setting in SETTINGS]
    best = min(layouts, key=lambda layout: (not layout.fits, layout.lines))
    parts = list(best.tabulars())
    if best.setting is NORMAL and len(parts) == 1:
        return parts[0] + "\n"
    return "\\par\\medskip\n".join(f"\\noindent{{{best.setting.command}%\n{part}}}%\n" for part in parts)


class _Layout:
    def __init__(
        self,
        names: Sequence[str],
        body: Sequence[Sequence[str]],
        right: Sequence[bool],
        bold: Collection[tuple[int, int]],
        keys: int,
        setting: _Setting,
    ) -> None:
        self.setting, self._right, self._bold = setting, right, bold
        self._rows = [[_lines(text, setting) for text in row] for row in body]
        columns = range(len(right))
        cells = [
            max((_ems(row[j]) * BOLD ** ((i, j) in bold) for i, row in enumerate(self._rows)), default=0)
            for j in columns
        ]
        self._head = [_wrapped(name, max(cells[j], TITLE_EMS)) for j, name in enumerate(names)]
        widths = [max(cells[j], _ems(self._head[j]) if names else 0) * setting.em + setting.gap for j in columns]
        room = WIDTH - INDENT * (setting is NORMAL) - sum(widths[:keys])
        self.column_sets = [[*columns[:keys], *(keys + j for j in run)] for run in _packed(widths[keys:], room)]
        self.fits = max(widths[keys:], default=0) <= room
        heights = (max(len(row[j]) for j in chosen) for chosen in self.column_sets for row in self._rows)
        self.lines = sum(heights) + LINES_APART * len(self.column_sets)

    def tabulars(self) -> Iterator[str]:
        for columns in self.column_sets:
            heights = [max(len(row[j]) for j in columns) for row in self._rows]
            for page in _packed(heights, LINES - max(map(len, self._head), default=0)):
                align = "".join("r" if self._right[j] else "l" for j in columns)
                head = [self._line(self._head, columns, -1), r"\midrule"] if self._head else []
                between = "\n\\addlinespace[2pt]\n" if max(heights, default=1) > 1 else "\n"
                body = between.join(self._line(self._rows[i], columns, i) for i in page)
                yield "\n".join([rf"\begin{{tabular}}{{{align}}}", r"\toprule", *head, body, r"\bottomrule", END])

    def _line(self, row: list[list[str]], columns: list[int], i: int) -> str:
        cells = (_cell(row[j], self._right[j], (i, j) in self._bold, "b" if i < 0 else "t") for j in columns)
        return " & ".join(cells) + r" \\"


def _packed(sizes: Sequence[float], room: float) -> Iterator[range]:
    """Runs of items that each fit the room: as few runs as can be, and about equally full."""

    def runs(limit: float) -> list[range]:
        starts, used = [0], 0.0
        for place, size in enumerate(sizes):
            if used and used + size > limit:
                starts, used = [*starts, place], 0.0
            used += size
        return list(map(range, starts, [*starts[1:], len(sizes)]))

    fewest = len(runs(room))
    tries = (runs(room * percent / 100) for percent in range(50, 101, 2))
    return iter(next(found for found in tries if len(found) <= fewest))


def _ems(lines: Sequence[str]) -> float:
    return max(sum(_WIDTHS.get(character, _WIDEST) for character in line) for line in lines)


def _lines(text: str, setting: _Setting) -> list[str]:
    parts = re.split(" (?=\N{PLUS-MINUS SIGN})", text) if setting.stacked else [text]
    return [line for part in parts for line in _wrapped(part, setting.line_ems)]


def _wrapped(text: str, ems: float) -> list[str]:
    """Lines break at spaces and before a bracket, and within a word only if it is very long."""
    lines = [""]
    for word in re.split(r"(?<= )|(?=\()", "".join(map(_settable, unicodedata.normalize("NFC", text)))):
        is_whole = _ems([word]) <= WORD_EMS
        for piece in [word] if is_whole else word:
            if lines[-1] and _ems([(lines[-1] + piece).rstrip()]) > (ems if is_whole else max(ems, WORD_EMS)):
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


def _settable(character: str) -> str:
    """One that would stop pdflatex is spelled out, as in `\\u4e2d`."""
    is_latin = ord(character) < 0x180 and _ACCENTED.fullmatch(unicodedata.normalize("NFD", character))
    return character if is_latin or character in _ESCAPES else character.encode("ascii", "backslashreplace").decode()


def _cell(lines: list[str], right: bool, bold: bool, anchor: str) -> str:
    texts = ["".join(_ESCAPES.get(character, character) for character in line) for line in lines]
    texts = [rf"\textbf{{{text}}}" if bold else text for text in texts]
    if len(texts) == 1:
        return texts[0]
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{'r' if right else 'l'}@{{}}}}" + r"\\".join(texts) + END
