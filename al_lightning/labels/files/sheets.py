"""Reading a sheet, whether it came as text or as a workbook."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from al_lightning.core.text import brief
from al_lightning.inputs.sheets.decoding import as_text
from al_lightning.inputs.sheets.faults import BadFile, BadPart, shortened
from al_lightning.inputs.sheets.grids import Grid, check_length, grids_in
from al_lightning.labels.files import columns
from al_lightning.labels.files.flat_rows import field_columns, row_maker
from al_lightning.labels.files.headerless import without_header
from al_lightning.labels.files.layouts import Layout, with_label_column
from al_lightning.labels.files.one_hot import with_class_columns
from al_lightning.labels.files.rows import Known, LabelFile, Row

_LAYOUTS = (with_label_column, with_class_columns, without_header)


class NoHeader(BadFile):
    def __init__(self, known: Known, encoding: str = "") -> None:
        super().__init__(
            "has no header row with the columns sample_id and label"
            + (f", or with {brief(known.own.fields)} and label" if known.own else "")
            + (f" (its encoding was taken to be {encoding})" if encoding else "")
        )


def read_text_sheet(path: Path, known: Known, encoding: str | None) -> LabelFile:
    text = as_text(path, encoding)
    grids = grids_in(text)
    for find in _LAYOUTS:
        for grid in grids:
            if layout := find(grid, known):
                check_length(text, grid)
                return _label_file(path, grid, layout, [], text.unusual_encoding)
    raise NoHeader(known, text.unusual_encoding)


def read_workbook(path: Path, known: Known) -> LabelFile:
    from al_lightning.inputs.sheets.workbooks import worksheets

    grids = worksheets(path)
    for find in _LAYOUTS:
        found = [(grid, layout) for grid in grids if (layout := find(grid, known))]
        if len(found) > 1:
            raise BadFile(f"has {len(found)} worksheets with labels. Keep one in each file")
        for grid, layout in found:
            others = [shortened(other.name) for other in grids if other is not grid]
            note = f"Read the worksheet {shortened(grid.name)!r}, and left out {brief(others)}."
            return _label_file(path, grid, layout, [note] if others else [], "")
    raise NoHeader(known)


def _label_file(
    path: Path, grid: Grid, layout: Layout, notes: list[str], encoding: str
) -> LabelFile:
    label_studio = columns.LABEL_STUDIO in layout.header
    rows = _rows(grid, layout, label_studio)
    source = "Label Studio" if label_studio else path.name
    return LabelFile(source, rows, [*notes, *layout.notes], encoding)


def _rows(grid: Grid, layout: Layout, label_studio: bool) -> Iterator[Row]:
    header, rows_above, sample_column, choices_of, _ = layout
    make_row, width = row_maker(header, label_studio), len(header)
    by_content = bool(field_columns(header))
    names = _names(grid.head[rows_above - 1]) if rows_above else []
    id_ending = names[sample_column].rpartition("_")[2] if names else ""
    with closing(grid.rows()) as rows:
        for number, cells in islice(enumerate(rows, 1), rows_above, None):
            if not "".join(cells).strip():
                continue
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            elif len(cells) > width and "".join(cells[width:]).strip():
                raise BadPart(
                    f"row {number} has more cells than the header. Quote cells with commas"
                )
            sample = cells[sample_column]
            like_header = names and sample.rstrip().lower().endswith(id_ending)
            if like_header and _names(cells[:width]) == names:  # joined sheets repeat it
                continue
            if by_content:
                sample = shortened(sample, 40)
            try:
                choices = choices_of(cells)
            except BadPart as fault:
                raise BadPart(f"row {number} {fault}") from None
            yield make_row(f"row {number}", cells, sample, choices)


def _names(cells: list[str]) -> list[str]:
    return [columns.column_name(cell.lstrip("\ufeff")) for cell in cells]
