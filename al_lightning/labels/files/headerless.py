"""Sheets with no header, in which only the contents tell the columns apart."""

import re
from collections.abc import Callable

from al_lightning.core.text import SKIP
from al_lightning.inputs.sheets.grids import Grid
from al_lightning.labels.files.layouts import Layout, choices_at, filled
from al_lightning.labels.files.rows import Known

_FRACTION = re.compile(r"\s*(?:[01]?[.,][0-9]+|[0-9.,]+(?:e-[0-9]+|\s?%))\s*", re.IGNORECASE)
_MOST_COLUMNS = 50


def without_header(grid: Grid, known: Known) -> Layout | None:
    rows = [cells for cells in grid.head if "".join(cells).strip()]
    width = max(map(len, rows), default=0)
    if width > _MOST_COLUMNS or not rows:
        return None
    width = min(width, grid.widest)
    contents = [filled(rows, column) for column in range(width)]

    def is_answer(cell: str) -> bool:
        return cell.strip().lower() == SKIP or known.is_class(cell)

    classes = [n for n in range(width) if _mostly(is_answer, contents[n])]
    if len(classes) != 1:
        return None
    others = [n for n in range(width) if n != classes[0]]
    samples = [n for n in others if _mostly(known.is_sample, contents[n])]
    if len(samples) != 1:
        return None
    for column in set(others) - set(samples):
        # A second class would be lost, and a confidence marks a model's output.
        if any(map(known.is_class, contents[column])) or _mostly(
            _FRACTION.fullmatch, contents[column]
        ):
            return None
    # A first row with neither is a header after all, and one such as `file,prediction`.
    first_sample, first_class = filled(rows[:1], samples[0]), filled(rows[:1], classes[0])
    if not (any(map(known.is_sample, first_sample)) or any(map(is_answer, first_class))):
        return None
    return Layout([""] * width, 0, samples[0], choices_at(classes[0]))


def _mostly(fits: Callable[[str], object], cells: list[str]) -> bool:
    """Half will do, so that a misspelt name is reported with its row."""
    return bool(cells) and 2 * sum(bool(fits(cell)) for cell in cells) >= len(cells)
