"""The columns of a text file or a workbook, without what people put around them."""

import re
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

from al_lightning.core.text import brief
from al_lightning.inputs.sheets.decoding import TextFile
from al_lightning.inputs.sheets.faults import BadFile, BadPart, shortened
from al_lightning.inputs.sheets.grids import (
    Cells,
    Grid,
    cells_by_line,
    cells_in,
    check_length,
    lines_in,
)
from al_lightning.inputs.tables.columns import is_gap, tidy
from al_lightning.inputs.tables.contents import Contents, Gathering
from al_lightning.inputs.tables.headers import (
    NO_SEPARATOR,
    Start,
    holds_units,
    separator_of,
    start_of,
)
from al_lightning.inputs.tables.names import plain
from al_lightning.inputs.tables.numbers import is_number

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|合计|总计|合計):?", re.I)
_PART = 500
"""Rows that are still in the processor's cache are turned into columns much faster."""


def from_text(text: TextFile, expected: Collection[str]) -> Contents:
    prose = text.path.suffix.lower() == ".txt"
    separator = separator_of(text, expected, prose)
    if separator is None and prose:
        return _from_grid(Grid(partial(_lines, text)), Start(0, False))
    grid = Grid(partial(cells_in, text, separator or NO_SEPARATOR))
    check_length(text, grid)
    try:
        contents = _from_grid(grid, start_of(grid.head, expected))
    except BadPart:
        # Where no cell needs quotes, texts may start with one: "Great" it was not.
        if separator not in (None, "\t") or any("\n" in "".join(cells) for cells in grid.head):
            raise
        grid = Grid(partial(cells_by_line, text, separator or NO_SEPARATOR))
        contents = _from_grid(grid, start_of(grid.head, expected))
        contents.notes.append("The file has stray quotes, so each line is taken as one row.")
    contents.separator = separator or ""
    return contents


def from_workbook(path: Path, expected: Collection[str]) -> Contents:
    from al_lightning.inputs.sheets.workbooks import worksheets

    if not (grids := worksheets(path)):
        raise BadFile("has no rows")
    sizes = [sum(bool(cell) for cells in grid.head for cell in cells) for grid in grids]
    # The first, unless it is a cover or a page of notes.
    grid = next(grid for grid, size in zip(grids, sizes, strict=True) if 3 * size >= max(sizes))
    contents = _from_grid(grid, start_of(grid.head, expected))
    if others := [shortened(other.name) for other in grids if other is not grid]:
        contents.notes.append(
            f"Read the worksheet {shortened(grid.name)!r}, and left out {brief(others)}."
        )
    return contents


def _lines(text: TextFile) -> Cells:
    with text.open() as file:
        yield from ([line] if line.strip() else [] for line in lines_in(file))


def _from_grid(grid: Grid, start: Start) -> Contents:
    with closing(grid.rows()) as rows:
        above = [text for cells in islice(rows, start.row) if (text := " ".join(cells).strip())]
        header = next(rows) if start.is_header else None
        if units := start.is_header and holds_units(grid.head[start.row + 1 :]):
            above.append(" ".join(next(rows)).strip())
        body, gathering = _Body(rows, start.row + start.is_header + units, header), Gathering()
        kept = iter(body)
        while part := list(islice(kept, _PART)):
            gathering.add(list(zip_longest(*part, fillvalue="")))
    if header is None:
        filled = [any(cells) for cells in gathering.cells]
        header = ["text" * each for each in filled] if sum(filled) == 1 else [""] * len(filled)
    contents = gathering.contents(header)
    contents.named = start.is_header
    if around := [shortened(each, 40) for each in above + body.left_out]:
        contents.notes.append(f"Left out as a title, units, a total or a footer: {brief(around)}.")
    if body.short:
        contents.notes.append(
            f"Rows with fewer cells than the header are taken to end in gaps: {brief(body.short)}."
        )
    return contents


class _Body:
    """The rows below the header. As in pandas, a blank line is no row, but `,,` is one."""

    def __init__(self, rows: Cells, above: int, header: list[str] | None) -> None:
        self._rows, self._above, self._header = rows, above, header
        self.left_out: list[str] = []
        self.short: list[int] = []

    def __iter__(self) -> Iterator[list[str]]:
        names = list(map(plain, self._header or ()))
        width, named = len(names), max((n for n, name in enumerate(names, 1) if name), default=0)
        last_name = tidy(self._header[named - 1]).lower() if self._header and named else None
        doubtful: list[tuple[int, list[str]]] = []
        for number, cells in enumerate(self._rows, self._above + 1):
            if (
                not cells
                or cells == ["```"]
                or (width > 1 and len(cells) == 1 and not cells[0].strip())
            ):
                continue
            if not width:
                width = len(cells)
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    raise BadPart(
                        f"row {number} has {len(cells)} cells, where the first has {width}. Put "
                        "quotes around cells that hold the separator"
                    )
                cells = cells[:width]
            if len(cells) < named or not any(cells) or (width > 1 and _is_total(cells)):
                doubtful.append((number, cells))
                continue
            like_header = named and cells[named - 1].strip().lower() == last_name
            if like_header and list(map(plain, cells[:named])) == names[:named]:
                continue  # joined files repeat it
            if doubtful:
                yield from self._amid(doubtful, width, named)
            yield cells if len(cells) == width else cells + [""] * (width - len(cells))
        while doubtful and self._is_footer(doubtful[-1][1], named):
            self.left_out += filter(None, [" ".join(doubtful.pop()[1]).strip()])
        yield from self._amid(doubtful, width, named)

    def _amid(
        self, rows: list[tuple[int, list[str]]], width: int, named: int
    ) -> Iterator[list[str]]:
        for number, cells in rows:
            if "" in cells and _is_total(cells):
                self.left_out.append(" ".join(cells).strip())
                continue
            if len(cells) < named and any(cells):
                self.short.append(number)
            yield cells + [""] * (width - len(cells))
        rows.clear()

    def _is_footer(self, cells: list[str], named: int) -> bool:
        return not any(cells) or _is_total(cells) or (len(cells) == 1 and named > 2)


def _is_total(cells: list[str]) -> bool:
    first = cells[0] or next(filter(None, cells), "")
    if not _TOTAL.fullmatch(first.strip()):
        return False
    return all(cell is first or is_gap(cell.strip()) or is_number(cell.strip()) for cell in cells)
