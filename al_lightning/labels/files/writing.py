"""Writing sheets whose text stays text, and undoing that when they come back."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A text that a spreadsheet would run as a formula gets a leading apostrophe."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\r\n")
    for row in chain([header], rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and _could_run(cell) else cell for cell in row
        )
    return text.getvalue()


def _could_run(cell: str) -> bool:
    return cell.startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(cell)


def spellings(cell: str) -> list[str]:
    """What a cell may stand for, likeliest first: our apostrophe may or may not survive."""
    escaped = cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS)
    return [cell[1:], cell] if escaped else [cell]
