"""Rows of cells from delimited text."""

import csv
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from typing import Any, TextIO

from al_lightning.inputs.sheets.decoding import TextFile
from al_lightning.inputs.sheets.faults import BadPart, OverLimit
from al_lightning.inputs.sheets.limits import (
    MOST_COLUMNS,
    MOST_LINE_CHARACTERS,
    MOST_ROWS,
    MOST_ROWS_TO_HEADER,
)

Cells = Generator[list[str], None, None]

_SEPARATORS = ",;\t| "
_HEAD_ROWS = 200


class Grid:
    """A worksheet, or a text under one separator. It can be read more than once."""

    def __init__(
        self, rows: Callable[[], Cells], name: str = "", widest: int = MOST_COLUMNS
    ) -> None:
        self.rows, self.name, self.widest = rows, name, widest

    @cached_property
    def head(self) -> list[list[str]]:
        """The first rows, which show what each column holds."""
        head: list[list[str]] = []
        # Under the wrong separator quotes make no sense. Under the right one the fault recurs.
        with closing(self.rows()) as rows, suppress(BadPart):
            head.extend(islice(rows, _HEAD_ROWS))
        return head


def grids_in(text: TextFile) -> list[Grid]:
    """The text under each separator in use. Only the right one shows labels."""

    def under(separator: str) -> Grid:
        # Any title splits at its spaces, so only `name label` counts as separated by them.
        return Grid(
            lambda: cells_in(text, separator), widest=2 if separator == " " else MOST_COLUMNS
        )

    return [under(separator) for separator in _SEPARATORS]


def cells_in(text: TextFile, separator: str = ",", form: str = "CSV") -> Cells:
    with text.open() as file:
        reader = _reader(lines_in(file), separator)
        try:
            for cells in reader:
                if len(cells) > MOST_COLUMNS:
                    raise csv.Error(f"it has more than {MOST_COLUMNS:,} cells")
                yield cells
        except csv.Error as error:
            raise BadPart(f"line {reader.line_num} cannot be read as {form}: {error}") from None


def cells_by_line(text: TextFile, separator: str) -> Cells:
    """Each line is a row. Where its quotes make no sense, they are part of the text."""
    with text.open() as file:
        for line in lines_in(file):
            try:
                cells = next(_reader([line], separator))
            except csv.Error:
                cells = line.rstrip("\r\n").split(separator)
            yield cells


def _reader(lines: Iterable[str], separator: str) -> Any:
    # The limit is one for the whole process, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_CHARACTERS))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def check_length(text: TextFile, grid: Grid) -> None:
    """Refuses too long a sheet at once, and not after millions of its rows were looked up."""
    most = MOST_ROWS + MOST_ROWS_TO_HEADER
    if text.path.stat().st_size <= most:
        return
    with text.path.open("rb") as file:
        chunks = iter(lambda: file.read(1 << 20), b"")
        lines = sum(max(chunk.count(b"\n"), chunk.count(b"\r")) for chunk in chunks)
    if lines > most:  # which may yet be few rows, as a cell can span lines
        with closing(grid.rows()) as rows:
            if next(islice(rows, most, None), None) is not None:
                raise OverLimit(MOST_ROWS, "rows")


def lines_in(file: TextIO) -> Iterator[str]:
    while line := file.readline(MOST_LINE_CHARACTERS + 1):
        if len(line) > MOST_LINE_CHARACTERS:
            raise OverLimit(MOST_LINE_CHARACTERS, "characters in a line")
        yield line
