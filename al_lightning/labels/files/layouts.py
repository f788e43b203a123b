"""Where a table holds its samples and their classes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from al_lightning.inputs.sheets.faults import BadPart
from al_lightning.inputs.sheets.grids import Grid
from al_lightning.inputs.sheets.limits import MOST_ROWS_TO_HEADER
from al_lightning.labels.files import columns
from al_lightning.labels.files.fields import choices_in
from al_lightning.labels.files.flat_rows import field_columns
from al_lightning.labels.files.rows import Known


class Layout(NamedTuple):
    header: list[str]
    """The columns' names, which are blank in a sheet that has none."""
    rows_above: int
    """The header and whatever comes before it."""
    sample_column: int
    choices: Callable[[list[str]], tuple[str, ...]]
    notes: tuple[str, ...] = ()


def with_label_column(grid: Grid, known: Known) -> Layout | None:
    """Under the first row that names an id and a label column. `suggestion` is never read."""
    for number, header in possible_headers(grid, known):
        if labels := [name for name in columns.LABELS if name in header]:
            if len(labels) > 1:
                raise BadPart(f"either of the columns {' and '.join(labels)} could hold the labels")
            sample = sample_column(header, grid.head[number:], known)
            return Layout(header, number, sample, choices_at(only_column(header, labels[0])))
    return None


def choices_at(column: int) -> Callable[[list[str]], tuple[str, ...]]:
    return lambda cells: choices_in(cells[column])


def possible_headers(grid: Grid, known: Known) -> Iterator[tuple[int, list[str]]]:
    """The number and the names of each row that names an id column, or a sample's fields."""
    for number, cells in enumerate(grid.head[:MOST_ROWS_TO_HEADER], 1):
        header = known.own.translate(cells) if known.own else list(map(columns.column_name, cells))
        names_samples = field_columns(header) or not set(header).isdisjoint(columns.IDS)
        if names_samples and not "".join(cells[grid.widest :]).strip():
            yield number, header


def sample_column(header: list[str], body: list[list[str]], known: Known) -> int:
    if fields := field_columns(header):
        return fields[0]
    names = [name for name in columns.IDS if name in header]
    if len(names) > 1 and names[0] not in columns.SURE_IDS and columns.LABEL_STUDIO not in header:
        names = [
            name for name in names if any(map(known.is_sample, filled(body, header.index(name))))
        ] or names
    return only_column(header, names[0])


def only_column(header: list[str], name: str) -> int:
    if header.count(name) > 1:
        raise BadPart(f"there are two columns called {name}")
    return header.index(name)


def filled(rows: list[list[str]], column: int) -> list[str]:
    """The cells of a column that are not blank."""
    return [cells[column] for cells in rows if column < len(cells) and cells[column].strip()]
