"""Finding the separator of a text, and the row that names the columns."""

import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from al_lightning.inputs.sheets.decoding import TextFile
from al_lightning.inputs.sheets.grids import Grid, cells_by_line, cells_in
from al_lightning.inputs.sheets.limits import MOST_ROWS_TO_HEADER
from al_lightning.inputs.tables import names
from al_lightning.inputs.tables.columns import ends_a_sentence, is_gap, tidy, words_in
from al_lightning.inputs.tables.dates import is_date
from al_lightning.inputs.tables.numbers import is_number

Rows = list[list[str]]

NO_SEPARATOR = "\x1f"
_TIGHT_COMMA = re.compile(r",(?! |[0-9]{3}\b)|\", |, \"")


class Start(NamedTuple):
    row: int
    """Where the table starts, counted from 0."""
    is_header: bool


def separator_of(text: TextFile, expected: Collection[str], prose: bool) -> str | None:
    """None if each line is one cell. `prose` says that this is the likelier case."""
    scores = {}
    for separator in "\t;|,":
        head = Grid(partial(cells_in, text, separator)).head
        if len(head) < 2:  # quotes that make no sense end it early
            head = Grid(partial(cells_by_line, text, separator)).head
        rows = [cells for cells in head if _filled(cells) and not _is_comment(cells)]
        if separator == "," and _commas_are_punctuation(text, rows, expected):
            continue
        if score := _score(rows, expected, prose and separator != "\t"):
            scores[separator] = score
    return max(scores, key=scores.__getitem__, default=None)


def _commas_are_punctuation(text: TextFile, rows: Rows, expected: Collection[str]) -> bool:
    """Whether a space follows each, with no sign of columns in names or values."""
    split = [cells for cells in rows if len(cells) > 1]
    if not split or (
        _has_usual_name(split[0], expected) and _are_names(split[0]) and split[0] in rows[:3]
    ):
        return False
    lines = Grid(partial(cells_by_line, text, NO_SEPARATOR)).head
    if sum(bool(_TIGHT_COMMA.search("".join(line))) for line in lines) > 0.05 * len(lines):
        return False
    for column in range(min(map(len, split))):
        cells = _below(split[1:], column)
        repeat = len(split) > 0.8 * len(rows) and 2 * len(set(cells)) < len(cells)
        if repeat or _mostly_values(cells):
            return False
    return any(words_in(cell) > 2 for cells in rows for cell in cells)


def _score(rows: Rows, expected: Collection[str], prose: bool) -> tuple[float, ...] | None:
    split = [n for n, cells in enumerate(rows[:MOST_ROWS_TO_HEADER]) if len(cells) > 1]
    if not split:
        return None
    named = [n for n in split if _has_usual_name(rows[n], expected) and _are_names(rows[n])]
    widths = Counter(len(cells) for cells in rows[split[0] :] if len(cells) > 1)
    width = widths.most_common(1)[0][0]
    start = next((n for n in named or split if named or len(rows[n]) == width), split[0])
    body = rows[start:]
    even = sum(len(cells) == len(body[0]) for cells in body) / len(body)
    if named and (start == 0 or even > 0.5) and (even == 1 or not prose):
        return (2, even, -start, width)
    if prose or any(_has_usual_name(cells, names.TEXTS) for cells in rows[:start]):
        return None
    if start >= len(body) or (start and even < 0.8):
        return None
    if _are_names(body[0]) and sum(len(cells) > 1 for cells in body) >= 0.8 * len(body):
        return (1, even, -start, width)
    return (0, even, -start, width) if even >= 0.8 else None


def start_of(head: Rows, expected: Collection[str]) -> Start:
    """`expected` has the plain names that the user or the project has given to columns."""
    rows = {n: list(map(tidy, cells)) for n, cells in enumerate(head) if _filled(cells)}
    if not rows:
        return Start(0, False)
    width = len({n for cells in rows.values() for n, cell in enumerate(cells) if cell})
    top = [n for n in rows if n < MOST_ROWS_TO_HEADER and not _is_comment(rows[n])] or list(rows)
    if width == 1:
        named = [n for n in top[:5] if _has_usual_name(rows[n], expected)]
        full = named or top
    else:
        # pandas leaves the column of its index without a name.
        counts = {n: _filled(rows[n]) + (not rows[n][0] and width == 2) for n in top}
        full = [n for n in top if counts[n] > max(1, max(counts.values()) / 2)] or top
        named = [n for n in full[:5] if _has_usual_name(rows[n], expected) and _are_names(rows[n])]
        if named and all(counts[n] < counts[named[0]] for n in full if n < named[0]):
            full = named
    first = rows[full[0]]
    body = [cells for n, cells in rows.items() if n > full[0] and cells != first]
    return Start(full[0], _has_usual_name(first, expected) or _heads(first, body))


def holds_units(body: Rows) -> bool:
    """Whether the first row has short words above the columns of numbers, and no value."""
    first = list(map(tidy, body[0])) if len(body) > 3 else []
    filled = [number for number, cell in enumerate(first) if not is_gap(cell)]
    if any(
        _is_value(first[n]) or len(first[n]) > 20 or first[n] in _below(body[1:], n) for n in filled
    ):
        return False
    above_values = sum(_mostly_values(_below(body[1:], number)) for number in filled)
    return above_values >= min(2, len(filled)) > 0


def _below(body: Rows, column: int) -> list[str]:
    return [row[column] for row in body if column < len(row) and not is_gap(row[column].strip())]


def _mostly_values(cells: list[str]) -> bool:
    return sum(_is_value(cell.strip()) for cell in cells) > 0.8 * len(cells)


def _heads(first: list[str], body: Rows) -> bool:
    """Whether a row differs from those below it as names differ from values."""
    if first in ([*map(str, range(len(first)))], ["", *map(str, range(len(first) - 1))]):
        return True
    like_values = False
    for number, cell in enumerate(first):
        below = _below(body, number)
        if is_gap(cell) or not below:
            continue
        if _mostly_values(below) and not _is_value(cell):
            return True
        like_values = like_values or cell in below or not _are_names([cell])
        if _filled(first) == 1:
            return not like_values and sum(map(words_in, below)) > 2 * words_in(cell) * len(below)
    return not like_values


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _are_names(cells: list[str]) -> bool:
    cells = [cell.strip() for cell in cells if cell.strip()]
    odd = sum(words_in(each) > 4 or ends_a_sentence(each) or _is_value(each) for each in cells)
    return 3 * odd < len(cells)


def _has_usual_name(cells: list[str], expected: Collection[str]) -> bool:
    return any(
        name in names.USUAL or name in expected
        for name in (names.plain(cell) for cell in cells if len(cell) < 500)
    )


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("# ", "sep=", "```")) and _filled(cells) <= 1


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
