"""Finding the table among rows of texts: which are a title, which is the header, and where the data starts."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from qpsvm._util.display import counted, listed
from qpsvm.errors import InputError
from qpsvm.files.records import Table
from qpsvm.preparation import Preparation
from qpsvm.preparation.cells import ERROR, MISSING, PLAIN, is_word, readings, tidy

HEAD_ROWS = 100  # The header is sought this far down.
MANY_ROWS = 20  # From here on, a pattern that holds in every row is no accident.
LONG_COUNT = 6  # A first row of 0, 1, 2, ... this long is a header even above whole numbers.

Cells = Sequence[str]


def arrange(numbered: dict[int, Cells], header: bool | None, known: Preparation | None) -> Table:
    """The table in rows that go by their numbers. `header` says if it has one. `known` describes the training file."""
    filled = {number: cells for number, cells in numbered.items() if any(map(str.strip, cells))}
    remarks = {number for number, cells in filled.items() if cells[0][:2] in ("#", "# ", "##", "``")}
    if not (head := list(islice((cells for number, cells in filled.items() if number not in remarks), HEAD_ROWS))):
        raise InputError("The file holds no data.")
    sample = head[len(head) // 2 :][-MANY_ROWS:]
    width = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    numbers = [n for n, cells in filled.items() if n not in remarks or max(width, 2) <= len(cells) <= width + 1]
    rows, sample = [filled[number] for number in numbers], [cells for cells in sample if len(cells) == width]
    counts = (_count(cells, range(len(sample))) for cells in zip(*sample, strict=True))
    numeric = [j for j, (values, words) in enumerate(counts) if values >= max(words, 1)]
    start = next((i for i, cells in enumerate(rows[:HEAD_ROWS]) if _is_full_row(cells, sample, numeric)), 0)
    at, is_header = _likeliest_header(rows, numbers, start), header
    if header is None and at == start:
        is_header = _is_header(rows[at:], numeric, known)
    elif header is None and not (_count(rows[at], numeric)[0] and _recurs(rows[at], rows[start:HEAD_ROWS])):
        is_header = True
    if is_header is None and not (known and known.columns and not known.named):
        raise InputError(f"Row {numbers[at]:,} may be names or data. Pass --header or --no-header to say which.")
    if is_header:
        start = at + 1 + _has_units(rows[at + 1 : at + HEAD_ROWS], numeric)
    else:  # A line of many words is a header that does not fit, unless the user says that there is none.
        wordy = [header is None and len(_filled(cells)) > 2 for cells in rows[:start]]
        start = next((i for i in range(start) if wordy[i] or _could_be_data(rows[i], sample, numeric)), start)
    skipped = [i for i in range(start) if i != at or not is_header]
    titles = listed((f"row {numbers[i]:,}, {' '.join(_filled(rows[i]))[:60]!r}" for i in skipped), 3)
    given = _header_cells(rows[at], rows[start:], width) if is_header else []
    columns = _columns(rows[start:], numbers[start:], given, width)
    names, unnamed = column_names([*given, *[""] * len(columns)][: len(columns)])
    return Table(names, columns, numbers[start:], bool(is_header), unnamed, notes=[f"skipped {titles}"] * bool(titles))


def column_names(cells: Cells) -> tuple[list[str], frozenset[int]]:
    """Distinct names, and the columns that had none. NumPy puts `# ` before a header. pandas writes `Unnamed: 0`."""
    given = ["" if text.startswith("Unnamed: ") else tidy(text.removeprefix("# ")) for text in cells]
    taken: dict[str, None] = {}
    for j, name in enumerate(given, 1):
        name = name or str(j)
        while name in taken:
            name = f"{name} ({j})"
        taken[name] = None
    return list(taken), frozenset(j for j, name in enumerate(given) if not name)


def _filled(cells: Cells) -> list[str]:
    return [text.strip() for text in cells if text.strip()]


def _count(cells: Cells, places: Sequence[int]) -> tuple[int, int]:
    """How many of these cells hold a number or a failed formula, and how many a word."""
    present = [cells[j] for j in places if j < len(cells) and cells[j].strip() not in MISSING]
    values = sum(bool(PLAIN.fullmatch(text) or readings(text) or ERROR.fullmatch(text)) for text in present)
    return values, len(present) - values


def _recurs(cells: Cells, others: list[Cells]) -> bool:
    return any(a == b and a.strip() for other in others for a, b in zip(cells, other, strict=False))


def _is_full_row(cells: Cells, sample: list[Cells], numeric: list[int]) -> bool:
    """Whether a row is more like the data below than like a header. A damaged row counts, so that it is reported."""
    values, words = _count(cells, numeric)
    spans = 2 * len(_filled(cells)) > min(len(_filled(other)) for other in sample)
    return spans and words <= values and (bool(values) or not numeric or len(cells) == len(sample[0]))


def _could_be_data(cells: Cells, sample: list[Cells], numeric: list[int]) -> bool:
    """Whether a line above the data may be a row that was cut short, or written with another separator."""
    tokens = re.findall(r"[^\s,;|]+", " ".join(cells))
    (values, words), (placed, misplaced) = _count(tokens, range(len(tokens))), _count(cells, numeric)
    fits = len(tokens) == len(sample[0]) and _count(tokens, numeric)[0] == len(numeric)
    return values > words or fits or placed > misplaced or (bool(placed or not misplaced) and _recurs(cells, sample))


def _likeliest_header(rows: list[Cells], numbers: list[int], start: int) -> int:
    """A header spans the table. Group names above it and units below it have fewer distinct cells."""
    filled = [_filled(cells) for cells in rows[: start + 1]]
    spans = [len(set(cells)) if len(cells) > 1 else 0 for cells in filled[:start]]
    above = [i for i in range(start) if spans[i] == max(spans) and 2 * len(filled[i]) > len(filled[start])]
    above = [i for i in above if len(rows[i]) <= len(rows[start])] or above
    if len(above) > 1:
        raise InputError(f"Rows {listed(numbers[i] for i in above)} could each be the header. Leave only one.")
    return above[0] if above else start


def _is_header(rows: list[Cells], numeric: list[int], known: Preparation | None) -> bool | None:
    """Whether a first row that has the data's own types is nonetheless the header. None if it may be either."""
    first, below = [tidy(text) for text in rows[0]], [cells for cells in rows[1:] if len(cells) == len(rows[0])]
    wanted = dict.fromkeys(column.name for column in known.inputs) if known and known.named else {}
    found = [text for text in first if text in wanted]
    if wanted and (found == list(wanted) or (len(set(found)) == len(wanted) and any(map(is_word, found)))):
        return True
    if not below or (known and not set(first).isdisjoint(t for c in known.columns for t in c.categories or ())):
        return not (below or numeric or known)
    # A word is foreign to a column of categories if it never comes again.
    texts = {j: Counter(cells[j].strip() for cells in below) for j in set(range(len(first))).difference(numeric)}
    texts = {j: seen for j, seen in texts.items() if first[j] not in MISSING and 2 * len(seen) <= len(below) + 1}
    foreign = [j for j, seen in texts.items() if rows[0][j].strip() not in seen]
    names, labels = first[not first[0] :], {cells[-1].strip() for cells in below}
    renamed = first[-1] not in labels and is_word(first[-1])  # pandas numbers the columns that have no names.
    if len(names) > 1 and all(text == str(k) for k, text in enumerate(names[: len(names) - renamed])):
        fractions = sum("." in "".join(cells) for cells in zip(*below[:HEAD_ROWS], strict=True))
        is_unlike = len(names) > 2 and (fractions > 1 or (first[-1] not in labels and len(labels) < len(below)))
        return is_unlike or not first[0] or len(names) >= LONG_COUNT or _count(first, numeric)[1] > 0 or None
    if not numeric and len(foreign) == len(texts) and (not known or known.named or len(below) >= MANY_ROWS):
        return True
    is_alone = len(below) >= MANY_ROWS and all(min(texts[j].values()) > 1 for j in foreign)
    return None if foreign and 2 * len(foreign) >= len(texts) and (is_alone or not numeric) else False


def _has_units(rows: list[Cells], numeric: list[int]) -> bool:
    """Whether the first row has words above all the numbers, and nothing like the data: `1/s`, but not `<0.1`."""
    values, words = _count(rows[0], numeric) if len(rows) > 1 else (0, 0)
    is_wordy = words > 1 and not values and not _recurs(rows[0], rows[1:])
    return is_wordy and not any(re.match(r"[<>~= ]*\d+(?![\d/^])", text) for text in rows[0])


def _header_cells(names: Cells, body: list[Cells], width: int) -> Cells:
    if names[0] == "#" and len(names) == width + 1:
        return names[1:]
    first = {cells[0] for cells in body} if len(names) == width - 1 and any(cells[-1].strip() for cells in body) else ()
    has_row_names = len(first) == len(body) > 0 and all(text.isdigit() or is_word(text) for text in first)
    return ["", *names] if has_row_names else names  # R's write.table gives them no cell in the header.


def _columns(body: list[Cells], numbers: list[int], names: Cells, width: int) -> list[list[str]]:
    """The body by columns, without the empty ones that trailing separators make."""
    reach = next((j for j in range(width, 0, -1) if any("".join(cells[j - 1 : j]).strip() for cells in body)), 0)
    named = max((j for j, name in enumerate(names, 1) if name.strip() and not name.startswith("Unnamed: ")), default=0)
    size = max(named, min(reach, len(names))) if names else reach
    for number, cells in zip(numbers, body, strict=True):
        if len(cells) != size and (len(cells) < size or _filled(cells[size:])):
            fault = f"{counted(len(cells), 'cell')}, but {'the header has' if names else 'other rows have'} {size:,}"
            raise InputError(f"Row {number:,} has {fault}. Correct or delete it, or pass --separator or --header.")
    texts = [text for cells in body for text in cells[:size]]
    return [texts[j::size] for j in range(size)]
