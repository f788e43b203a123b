"""What every source is read into: named columns of text, none of which has a role yet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from al_lightning.core.text import brief
from al_lightning.inputs.sheets.faults import BadFile, OverLimit, shortened
from al_lightning.inputs.sheets.limits import MOST_COLUMNS, MOST_ROWS, MOST_TABLE_CELLS
from al_lightning.inputs.tables.columns import OPAQUE, Column, Form, Reading, tidy
from al_lightning.inputs.tables.names import plain

_MOST_SHARED = 50_000


@dataclass
class Contents:
    columns: dict[str, Column]
    notes: list[str] = field(default_factory=list)
    path: Path | None = None
    named: bool = True
    """Whether the source gave its columns their names."""
    index: str | None = None
    """The column that was a DataFrame's index."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """Of the columns that number their classes, in that order."""
    separator: str = ""
    renamed: dict[str, str] = field(default_factory=dict)
    """The present names of columns that the project knew under others."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).written) if self.columns else 0

    def find(self, name: str) -> str | None:
        if name in self.columns:
            return name
        alike = [each for each in self.columns if plain(each) == plain(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            there = brief([shortened(each, 40) for each in self.columns], 30)
            raise BadFile(f"has no column {name!r}. Its columns are {there}")
        return found

    def read(self, name: str, form: Form | None = None) -> Reading:
        column = self.columns[name]
        return column.read(form or Form(column.kind), self._usual_decimal)

    def _usual_decimal(self, number: str) -> str:
        marks = {mark for column in self.columns.values() for mark in column.decimal_marks}
        if not self.separator and "," not in number:  # it may have been stored as a number
            return "?" if "," in marks else "."
        if len(marks) == 1:
            return marks.pop()
        # Semicolons separate cells where commas set off decimals.
        return "?" if marks or self.separator == ";" else ""


class Gathering:
    """Takes a table part by part, and holds a value that repeats only once."""

    def __init__(self) -> None:
        self.cells: list[list[str]] = []
        self.size = 0
        self._seen: list[dict[str, str]] = []

    def add(self, part: Sequence[Sequence[str]]) -> None:
        """The next cells of each column. New columns may appear at the end."""
        size = self.size + (len(part[0]) if part else 0)
        check_extent(size, len(part))
        for number, cells in enumerate(part):
            if number == len(self.cells):
                self.cells.append([""] * self.size)
                self._seen.append({})
            if len(seen := self._seen[number]) > _MOST_SHARED:
                seen.clear()
            seen.update({c: c if c == OPAQUE else tidy(c) for c in set(cells).difference(seen)})
            self.cells[number] += map(seen.__getitem__, cells)
        self.size = size

    def contents(self, header: Iterable[str]) -> Contents:
        columns: dict[str, Column] = {}
        for number, (written, cells) in enumerate(zip(header, self.cells, strict=False), 1):
            if not (name := " ".join(tidy(written).split())) and not any(cells):
                continue
            name = name or f"column {number}"
            if name in columns and columns[name].written != cells:
                raise BadFile(f"has two columns called {shortened(name)!r}. Rename one of them")
            columns[name] = Column(name, cells)
        return Contents(columns)


def check_extent(rows: int, columns: int) -> None:
    if rows > MOST_ROWS:
        raise OverLimit(MOST_ROWS, "rows")
    if columns > MOST_COLUMNS:
        raise OverLimit(MOST_COLUMNS, "columns")
    if rows * columns > MOST_TABLE_CELLS:
        raise OverLimit(MOST_TABLE_CELLS, "cells")
