"""Choosing a file's reader, and holding every reader to the same limits and messages."""

from collections.abc import Iterator
from pathlib import Path

from al_lightning.core.files import check_size
from al_lightning.inputs.sheets.archives import starts_as_workbook
from al_lightning.inputs.sheets.faults import BadFile, BadPart, OverLimit, naming, shortened
from al_lightning.inputs.sheets.limits import (
    MOST_BYTES,
    MOST_ID_CHARACTERS,
    MOST_NAME_CHARACTERS,
    MOST_ROWS,
)
from al_lightning.labels.files.class_folders import read_class_folders
from al_lightning.labels.files.label_studio_json import read_label_studio
from al_lightning.labels.files.rows import Known, LabelFile, Row
from al_lightning.labels.files.sheets import NoHeader, read_text_sheet, read_workbook


def read_labels(path: Path, known: Known, encoding: str | None = None) -> LabelFile:
    """Reads a sheet, an export of Label Studio or CVAT, or a folder of class folders.

    `encoding` is for sheets and JSON files. By default it is told from the file.
    """
    if not path.is_dir():
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        check_size(path, MOST_BYTES)
    with naming(path):
        found = _read(path, known, encoding)
    return found._replace(rows=_within_limits(path, found.rows))


def _read(path: Path, known: Known, encoding: str | None) -> LabelFile:
    if path.is_dir():
        return read_class_folders(path, known)
    match path.suffix.lower():
        case ".json":
            return read_label_studio(path, known.own, encoding)
        case ".xml" | ".zip":
            from al_lightning.labels.files.cvat import read_cvat

            return read_cvat(path)
        case ".xls" if not starts_as_workbook(path):
            try:  # many programs give delimited text this extension, so that Excel opens it
                return read_text_sheet(path, known, encoding)
            except NoHeader:
                raise BadFile("cannot be read as an xls workbook. Save it as xlsx or CSV") from None
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            return read_workbook(path, known)
        case _:
            return read_text_sheet(path, known, encoding)


def _within_limits(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    with naming(path):
        for count, row in enumerate(rows, 1):
            if count > MOST_ROWS:
                raise OverLimit(MOST_ROWS, "rows")
            if len(row.sample) > MOST_ID_CHARACTERS:
                raise _too_long(row, row.sample, MOST_ID_CHARACTERS)
            for name in (*row.choices, row.by, row.key, row.request):
                if len(name) > MOST_NAME_CHARACTERS:
                    raise _too_long(row, name, MOST_NAME_CHARACTERS)
            yield row


def _too_long(row: Row, text: str, most: int) -> BadPart:
    start = shortened(text, 40)
    return BadPart(f"{row.place} has {start!r}, which is over the limit of {most:,} characters")
