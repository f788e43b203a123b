"""Spreadsheets: reading them as people save them, and writing text that stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from al_lightning.core.text import loosen

Row = tuple[int, dict[str, str]]
"""A row's number, and its cells by column name in lower case."""

ID_COLUMNS = ("sample_id", "image", "file", "filename", "file_name", "path", "name", "id")
LABEL_COLUMNS = ("label", "class", "category", "choice")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_ROWS_ABOVE_HEADER = 50


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A text that a spreadsheet would run as a formula gets a leading apostrophe."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\r\n")
    for row in (header, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
            for cell in row
        )
    return text.getvalue()


def spellings(cell: str) -> list[str]:
    """What a cell may stand for, likeliest first: our apostrophe may or may not survive."""
    escaped = cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS)
    return [cell[1:], cell] if escaped else [cell]


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def read_sheet(path: Path) -> list[Row]:
    """The rows below the header, which is the first row that names an id and a label column."""
    workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    found = []
    for table in _worksheets(path) if workbook else _readings(read_text(path)):
        with suppress(ValueError):  # under the wrong separator, quotes make no sense
            for _, cells in islice(table, _ROWS_ABOVE_HEADER):
                header = _column_names(cells)
                if set(header) & set(ID_COLUMNS) and set(header) & set(LABEL_COLUMNS):
                    found.append((header, table))
                    break
    if not found:
        raise ValueError(f"{path} has no header row with the columns sample_id and label.")
    if workbook and len(found) > 1:
        raise ValueError(f"{path} has {len(found)} worksheets with labels. Keep one in each file.")
    try:
        return list(_rows(*found[0]))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[ -]", "_", loosen(cell)) for cell in cells]


def _rows(header: list[str], table: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    for name in (*ID_COLUMNS, *LABEL_COLUMNS):
        if header.count(name) > 1:
            raise ValueError(f"there are two columns called {name}.")
    if len(labels := [name for name in LABEL_COLUMNS if name in header]) > 1:
        raise ValueError(f"either of the columns {' and '.join(labels)} could hold the labels.")
    for number, cells in table:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise ValueError(
                f"row {number} has more cells than the header. Quote cells with commas."
            )
        repeats_header = _column_names(cells) == header
        if any(cell.strip() for cell in cells) and not repeats_header:
            yield number, dict(zip(header, cells + [""] * len(header), strict=False))


def _readings(text: str) -> Iterator[Iterator[tuple[int, list[str]]]]:
    """The text as a table under each separator in use. Only the right one shows a header."""
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
        )
        yield _until_error(reader)


def _until_error(reader: Any) -> Iterator[tuple[int, list[str]]]:
    try:
        yield from enumerate(reader, 1)
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} cannot be read as CSV: {error}.") from None


def _worksheets(path: Path) -> Iterator[Iterator[tuple[int, list[str]]]]:
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(
            io.BytesIO(path.read_bytes()), read_only=True, data_only=True
        )
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValueError(f"{path} cannot be read as an xlsx workbook: {error}") from None
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()
        rows = ([_as_text(value) for value in row] for row in sheet.iter_rows(values_only=True))
        yield enumerate(rows, 1)


def _as_text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else str(int(value) if whole else value)
