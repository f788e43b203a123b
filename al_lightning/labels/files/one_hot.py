"""Sheets with a column for each class, marked 1, TRUE or x where it applies."""

from functools import lru_cache

from al_lightning.inputs.sheets.faults import BadPart, shortened
from al_lightning.inputs.sheets.grids import Grid
from al_lightning.labels.files import columns
from al_lightning.labels.files.layouts import Layout, filled, possible_headers, sample_column
from al_lightning.labels.files.rows import Known

_YES = {"true", "x", "yes", "y", "✓", "✔"}
_NO = {"false", "", "no", "n"}
# Roboflow marks images that have no class in a column called Unlabeled.
_NO_CLASSES = {"", "unlabeled", *columns.IDS, *columns.AUTHORS, *columns.OURS}
_UNLABELED_NOTE = "The column Unlabeled is no class, so a mark in it gives no label."


def with_class_columns(grid: Grid, known: Known) -> Layout | None:
    for number, header in possible_headers(grid, known):
        names, body = [cell.strip() for cell in grid.head[number - 1]], grid.head[number:]
        fields = {n for n, name in enumerate(header) if name.startswith(columns.FIELD)}
        classes = {n for n, name in enumerate(names) if name and known.is_class(name)} - fields
        others = {name for n, name in enumerate(header) if n not in classes}
        if not classes or not others.isdisjoint(columns.MODEL_OUTPUT):
            continue
        sample = sample_column(header, body, known)
        # A mark under an unknown name is passed on as a choice, so that it gets reported.
        strangers = {
            n
            for n, name in enumerate(header)
            if name not in _NO_CLASSES and n not in fields and _holds_marks(filled(body, n))
        }
        if classes := classes - {sample}:
            # A class may be called `time` or `by` without being read as one.
            header = ["" if n in classes else name for n, name in enumerate(header)]
            notes = (_UNLABELED_NOTE,) if "unlabeled" in header else ()
            return Layout(header, number, sample, _Marks(names, classes, strangers), notes)
    return None


class _Marks:
    def __init__(self, names: list[str], classes: set[int], strangers: set[int]) -> None:
        self._names, self._classes = names, classes
        self._columns = sorted(classes | strangers)

    def __call__(self, cells: list[str]) -> tuple[str, ...]:
        chosen: dict[str, None] = {}
        for column in [n for n in self._columns if cells[n] != "0"]:
            mark = _mark(cells[column])
            if mark:
                chosen[self._names[column]] = None
            elif mark is None and column in self._classes:
                raise BadPart(
                    f"has {shortened(cells[column], 40)!r} under "
                    f"{shortened(self._names[column])!r}, where only 0 or 1 can stand. "
                    "Scores are not labels"
                )
        return tuple(chosen)


def _holds_marks(cells: list[str]) -> bool:
    """Most, since one slip must not hide a column."""
    return 2 * sum(_mark(cell) is not None for cell in cells) > len(cells) or not cells


@lru_cache(maxsize=64)
def _mark(cell: str) -> bool | None:
    text = cell.strip().lower()
    if text in _YES or text in _NO:
        return text in _YES
    try:
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".")))
    except ValueError:
        return None
