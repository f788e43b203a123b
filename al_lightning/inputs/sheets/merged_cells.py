"""A cell that is merged down over several rows speaks for each of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing

from al_lightning.inputs.sheets.grids import Cells

Merge = Sequence[int]
"""Its top row, bottom row and column, counted from 0."""


def filled_down(rows: Cells, merges: Iterable[Merge], first_column: int) -> Cells:
    starting: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for top, bottom, column in merges:
        starting[top].append((bottom, column - first_column))
    running: dict[int, tuple[int, str]] = {}
    with closing(rows):
        for number, cells in enumerate(rows):
            for column, (bottom, value) in list(running.items()):
                cells[column] = value
                if bottom == number:
                    del running[column]
            for bottom, column in starting.get(number, ()):
                if 0 <= column < len(cells):
                    running[column] = (bottom, cells[column])
            yield cells
