"""Whether LaTeX tables fit the page of a plain article."""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

WIDTH, HEIGHT, LINE = 345, 550, 12
"""Points, as in article.cls at 10 pt."""
STACKED = r"\\begin\{tabular\}\[.\]\{@\{\}.@\{\}\}(.*?)\\end\{tabular\}"


@cache
def advance(character):
    """In ems of Computer Modern, of which matplotlib has a copy."""
    font = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", "cmr10.ttf")))
    font.set_size(100, 72)
    return font.load_char(ord(character if character.isascii() else "+")).linearHoriAdvance / 65536 / 100


def ems(line):
    text = re.sub(r"\\textbf|[{}]", "", line.replace(r"$\pm$", "+"))
    text = re.sub(r"\\(text[a-z]+|(?=\W))", "", text)
    return sum(map(advance, text)) * (1.16 if "textbf" in line else 1)


def sizes(latex):
    """The width and the height of each tabular, by the font's own metrics."""
    em, gap = (8.5, 7) if r"\footnotesize" in latex else (10, 12)
    latex = re.sub(STACKED, lambda cell: cell[1].replace("\\\\", "\v"), latex)
    for body in re.findall(r"(?s)\\toprule\n(.*?)\\bottomrule", latex):
        lines = (line.removesuffix(r" \\") for line in body.split("\n") if line.endswith(r"\\"))
        rows = [[cell.split("\v") for cell in line.split(" & ")] for line in lines]
        columns = [max(ems(line) for cell in column for line in cell) * em + gap for column in zip(*rows, strict=True)]
        yield sum(columns) + 15 * (r"\noindent" not in latex), LINE * sum(max(map(len, row)) for row in rows)


def assert_fit(folder):
    """Every table in the folder, by the font's metrics and, where it is installed, by pdflatex."""
    files = sorted(folder.glob("*.tex"))
    for file in files:
        assert (found := list(sizes(file.read_text(encoding="utf-8"))))
        assert all(10 < width <= WIDTH and height <= HEIGHT for width, height in found), (file.name, found)
    if shutil.which("pdflatex"):
        inputs = "".join(f"\\input{{{file.name}}}\n\n" for file in files)
        assert_compiles(
            folder, r"\documentclass{article}\usepackage{booktabs}\begin{document}" + inputs + r"\end{document}"
        )


def assert_compiles(folder, source):
    (folder / "paper.ltx").write_text(source)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.ltx"], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout
