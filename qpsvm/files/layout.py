"""Finding the table in a grid: which rows are a title, which is the header, and where the data starts."""

from collections import Counter
from collections.abc import Sequence

from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.files.cells import MISSING, is_word, readings, tidy
from qpsvm.files.records import Grid, GridRow, Table
from qpsvm.preparation import Preparation, find_name

HEAD_ROWS = 100  # The header is sought this far down.
TYPE_ROWS = 20  # The rows that vote on which columns are numeric.
MANY_ROWS = 20  # From here on, a pattern that holds in every row is no accident.
LONG_COUNT = 6  # A first row of 0, 1, 2, ... this long is a header even above whole numbers.


def arrange(grid: Grid, header: bool | None, known: Preparation | None) -> Table:
    """The grid's table. `header` settles whether there is one, and `known` lends the training file's names."""
    rows = [row for row in grid.rows if any(map(str.strip, row.cells)) and not _is_remark(row)]
    if not rows:
        raise InputError("The file holds no data.")
    sample = rows[:HEAD_ROWS]
    sample = sample[len(sample) // 2 :][-TYPE_ROWS:]
    width = Counter(len(row.cells) for row in reversed(sample)).most_common(1)[0][0]
    sample = [row for row in sample if len(row.cells) == width]
    numeric = [j for j in range(width) if _is_numeric([row.cells[j] for row in sample])]
    start = next((i for i, row in enumerate(rows[:HEAD_ROWS]) if _is_data(row, sample, numeric)), 0)
    at = None if header is False else _find_header(rows, start, numeric, header, known)
    if at is not None:
        start = at + 1 + _has_units(rows, at, numeric)
    elif header is None and start and len(_filled(rows[start - 1])) > 2:
        row = rows[start - 1]
        raise InputError(
            f"Row {row.number:,} has {counted(len(row.cells), 'cell')} above rows of {width:,}. If it is the header, "
            "check the separator and quote any decimal commas. If it is a title, pass --no-header."
        )
    if start == len(rows):
        raise InputError("The file has a header but no rows of data.")
    skipped = [
        f"skipped row {row.number:,}, {' '.join(_filled(row))[:60]!r}" for i, row in enumerate(rows[:start]) if i != at
    ]
    names = [] if at is None else _names(rows[at], rows[start:], width)
    columns = _columns(rows[start:], names, width)
    names = (names + [""] * len(columns))[: len(columns)]
    return Table(
        _distinct(names),
        columns,
        [row.number for row in rows[start:]],
        named=at is not None,
        unnamed=frozenset(j for j, name in enumerate(names) if not name),
        separator=grid.separator,
        notes=grid.notes + ([listed(skipped, 3)] if skipped else []),
    )


def _filled(row: GridRow) -> list[str]:
    return [text.strip() for text in row.cells if text.strip()]


def _is_remark(row: GridRow) -> bool:
    """A comment or a code fence on a line of its own."""
    return len(row.cells) == 1 and row.cells[0].startswith(("# ", "##", "```"))


def _is_numeric(cells: list[str]) -> bool:
    return sum(bool(readings(text)) for text in cells) >= max(sum(map(is_word, cells)), 1)


def _count(row: GridRow, columns: Sequence[int]) -> tuple[int, int]:
    """How many of these columns hold a number in this row, and how many a word."""
    cells = [row.cells[j] for j in columns if j < len(row.cells)]
    return sum(bool(readings(text)) for text in cells), sum(map(is_word, cells))


def _is_data(row: GridRow, sample: list[GridRow], numeric: list[int]) -> bool:
    """Whether a row is more like the data below than like a title. A damaged row counts, so that it is reported."""
    numbers, words = _count(row, numeric)
    if numeric and words > numbers:
        return False
    if 2 * len(_filled(row)) > min(len(_filled(other)) for other in sample):
        return bool(numbers) or not numeric or len(row.cells) == len(sample[0].cells)
    # A row with few cells is a title, unless each is what its column usually holds.
    return len(row.cells) == len(sample[0].cells) and all(
        not is_word(text) if j in numeric else text.strip() in MISSING or any(text == o.cells[j] for o in sample)
        for j, text in enumerate(row.cells)
    )


def _find_header(
    rows: list[GridRow], start: int, numeric: list[int], header: bool | None, known: Preparation | None
) -> int | None:
    if known and known.named:
        for i, row in enumerate(rows[: start + 1]):
            names = _distinct([_name(text) for text in row.cells])
            wanted = [column.name for column in known.inputs]
            if set(wanted) <= set(map(_name, row.cells)) or (
                any(map(is_word, wanted)) and all(find_name(name, names) is not None for name in wanted)
            ):
                return i
    # A header spans the table. Group names above it and units below it have fewer distinct cells.
    spans = [len(set(_filled(row))) if len(_filled(row)) > 1 else 0 for row in rows[:start]]
    above = [
        i for i in range(start) if spans[i] == max(spans) and 2 * len(_filled(rows[i])) > len(_filled(rows[start]))
    ]
    above = [i for i in above if len(rows[i].cells) <= len(rows[start].cells)] or above
    if len(above) > 1:
        raise InputError(
            f"Rows {rows[above[-2]].number:,} and {rows[above[-1]].number:,} could each be the header. Delete one."
        )
    if above:
        return above[0]
    if header or _is_header(rows[start:], numeric, known):
        return start
    return None


def _is_header(rows: list[GridRow], numeric: list[int], known: Preparation | None) -> bool:
    """Whether a first row that has the data's own types is nonetheless the header."""
    first = [text.strip() for text in rows[0].cells]
    if known and any(text in (column.categories or ()) for column in known.columns for text in first):
        return False
    below = [row.cells for row in rows[1:] if len(row.cells) == len(first)]
    if not below:
        return not numeric
    # A word is foreign to a column of categories if it never comes again.
    texts = {j: Counter(cells[j].strip() for cells in below) for j in range(len(first)) if j not in numeric}
    texts = {j: seen for j, seen in texts.items() if first[j] not in MISSING and 2 * len(seen) <= len(below) + 1}
    foreign = [j for j, seen in texts.items() if first[j] not in seen]
    if not numeric:
        return len(foreign) == len(texts)
    words = _count(rows[0], numeric)[1]
    counts = first[not first[0] : -1]
    if len(counts) > 1 and counts in ([str(k + base) for k in range(len(counts))] for base in (0, 1)):
        # pandas numbers the columns that have no names.
        fractions = sum(any("." in cells[j] for cells in below[:HEAD_ROWS]) for j in numeric)
        decided = (fractions > 1 and len(counts) > 2) or len(counts) >= LONG_COUNT
        if words or decided or (foreign and len(below) >= MANY_ROWS):
            return True
    alone = len(foreign) == len(texts) > 0 and all(min(seen.values()) > 1 for seen in texts.values())
    if alone and len(below) >= MANY_ROWS and (known is None or known.named):
        raise InputError(
            f"Row {rows[0].number:,} has numbers like the rows below, but {first[foreign[0]]!r} is in no other row. "
            "Pass --header if it names the columns, or --no-header if it is data."
        )
    return False


def _has_units(rows: list[GridRow], at: int, numeric: list[int]) -> bool:
    """Whether the row below the header has words above all the numbers, and nothing that the data repeats."""
    if at + 2 >= len(rows):
        return False
    row, below = rows[at + 1], rows[at + 2 : at + HEAD_ROWS]
    numbers, words = _count(row, numeric)
    repeats = any(a == b and a.strip() for other in below for a, b in zip(row.cells, other.cells, strict=False))
    return words > 1 and not numbers and not repeats


def _name(text: str) -> str:
    """NumPy writes `# ` before its header, and pandas calls a nameless column `Unnamed: 0`."""
    return "" if text.startswith("Unnamed: ") else tidy(text.removeprefix("# "))


def _names(header: GridRow, body: list[GridRow], width: int) -> list[str]:
    names = [_name(text) for text in header.cells]
    if names[0] == "#" and len(names) == width + 1:
        return names[1:]
    if len(names) == width - 1 and any(row.cells[-1].strip() for row in body):
        first = [row.cells[0] for row in body]
        if len(set(first)) == len(first) and all(text.isdigit() or is_word(text) for text in first):
            return ["", *names]  # R's write.table gives its row names no cell in the header.
    return names


def _columns(body: list[GridRow], names: list[str], width: int) -> list[Sequence[str]]:
    """The body by columns, without the empty ones that trailing separators make."""

    def used(cells: Sequence[str]) -> int:
        return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)

    reach = next((j for j in range(width, 0, -1) if any("".join(row.cells[j - 1 : j]).strip() for row in body)), 0)
    size = max(used(names), min(reach, len(names))) if names else reach
    for row in body:
        if len(row.cells) != size and (len(row.cells) < size or used(row.cells) > size):
            raise InputError(
                f"Row {row.number:,} has {counted(len(row.cells), 'cell')}, but "
                f"{'the header has' if names else 'other rows have'} {size:,}. "
                "Correct or delete it, and quote any cell that holds the separator."
            )
    cells = [text for row in body for text in row.cells[:size]]
    return [cells[j::size] for j in range(size)]


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for j, name in enumerate(names, 1):
        name = name or str(j)
        while name in taken:
            name = f"{name} ({j})"
        taken[name] = None
    return list(taken)
