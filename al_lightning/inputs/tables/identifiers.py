"""Columns that tell rows apart or point elsewhere, and say nothing about a sample."""

import re
from collections import Counter

from al_lightning.core.catalog import SampleId
from al_lightning.core.text import brief
from al_lightning.inputs.sheets.faults import BadPart
from al_lightning.inputs.tables import names
from al_lightning.inputs.tables.columns import OPAQUE, Column
from al_lightning.inputs.tables.contents import Contents

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:\.0+)?")
_CODE = re.compile(r"(?=.*[0-9@])[!-~]+")
_ADDRESS = re.compile(
    r"([a-z][a-z0-9+]*://|www\.|data:image/)\S+|(\S+|\S*[/\\].*|\S+( \S+){1,2})"
    r"\.(jpe?g|png|gif|bmp|tiff?|webp|heic|avif|dcm|pdf|wav|mp3|mp4)",
    re.IGNORECASE,
)


def blank_rows(contents: Contents, column: Column) -> set[int]:
    """Those with nothing in any column. They need no id."""
    blank = {row for row, cell in enumerate(column.written) if not cell}
    for other in contents.columns.values():
        blank = {row for row in blank if not other.written[row]}
    return blank


def identifies(contents: Contents, column: Column) -> bool:
    values = set(column.written) - {"", OPAQUE}
    return len(values) == len(contents) - len(blank_rows(contents, column))


def find_id_column(contents: Contents, among: list[str]) -> str | None:
    named = [name for name in among if names.names_an_id(name) or name == contents.index]
    named.sort(key=lambda name: (name != contents.index, names.plain(name) not in names.IDS))
    unique = (name for name in named if identifies(contents, contents.columns[name]))
    return next(unique, None) if len(contents.columns) > 1 else None


def ids_in(column: Column) -> list[SampleId]:
    """Raises unless each row has its own."""
    cells = column.written
    if blank := [row + 1 for row, cell in enumerate(cells) if cell in ("", OPAQUE)]:
        raise _no_ids(column, f"is blank in its rows {brief(blank)}")
    whole = all(map(_INTEGER.fullmatch, cells))
    ids: list[SampleId] = [int(cell.partition(".")[0]) if whole else cell for cell in cells]
    if len(set(ids)) < len(ids):
        twice = [each for each, count in Counter(ids).items() if count > 1]
        raise _no_ids(column, f"has {brief(twice)} more than once")
    return ids


def holds_addresses(column: Column) -> bool:
    return column.share(lambda cell: len(cell) < 5000 and _ADDRESS.fullmatch(cell)) > 0.8


def is_identifier(column: Column) -> bool:
    varied = len(column.counts) / max(1, column.filled)
    if names.names_an_id(column.name):  # a few values, as in store_id, are categories
        return names.plain(column.name) in names.IDS or varied > 0.5 or len(column.counts) > 100
    if varied < 0.95 or column.kind == "date":
        return False
    if column.kind != "number":
        return column.filled >= 5 and column.share(_CODE.fullmatch) > 0.9
    if not all(map(_INTEGER.fullmatch, column.counts)):
        return False
    numbers = [int(cell.partition(".")[0]) for cell in column.counts]
    running = max(numbers) - min(numbers) + 1 == len(numbers) == column.filled
    enough = 5 if min(numbers) in (0, 1) else 20
    return names.names_row_numbers(column.name) or (running and len(numbers) >= enough)


def _no_ids(column: Column, fault: str) -> BadPart:
    return BadPart(
        f"the id column {column.name!r} {fault}. Give each row its own id, or go by position "
        'with id_column="" or --id-column ""'
    )
