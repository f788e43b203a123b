"""Choosing the reader for a source of samples."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from al_lightning.core.extras import require
from al_lightning.core.files import check_size
from al_lightning.inputs.formats import IMAGE_SUFFIXES
from al_lightning.inputs.sheets.archives import starts_as_workbook
from al_lightning.inputs.sheets.decoding import TextFile, as_text
from al_lightning.inputs.sheets.faults import BadFile, BadPart, naming, shortened
from al_lightning.inputs.sheets.grids import lines_in
from al_lightning.inputs.sheets.json_list import items_in
from al_lightning.inputs.sheets.limits import MOST_BYTES, MOST_TABLE_BYTES
from al_lightning.inputs.tables import frames
from al_lightning.inputs.tables.contents import Contents, check_extent
from al_lightning.inputs.tables.sheets import from_text, from_workbook

_FRAMES = {
    ("pandas", "DataFrame"): frames.from_pandas,
    ("pandas", "Series"): frames.from_pandas,
    ("polars", "DataFrame"): frames.from_polars,
    ("polars", "Series"): frames.from_polars,
    ("pyarrow", "Table"): lambda t: frames.from_arrow(t.schema, len(t), t.to_batches(frames.PART)),
    ("datasets", "Dataset"): frames.from_dataset,
}
_FORMATS = "CSV, TSV, text, xlsx, xls, ods, Parquet, JSON Lines or JSON"


def is_table(source: Any) -> bool:
    """A path that is no folder counts, so that opening it can say what is wrong with it."""
    if isinstance(source, str | os.PathLike):
        return not Path(source).is_dir()
    return _frame_reader(source) is not None or _is_listed(source)


def title_of(source: Any) -> Path | str:
    """What messages call it."""
    return Path(source) if isinstance(source, str | os.PathLike) else "The table"


def read_source(
    source: Any, expected: Collection[str], encoding: str | None, former_encoding: str | None
) -> Contents:
    """`former_encoding` holds unless the file has been saved in Unicode since."""
    with naming(title := title_of(source)):
        if isinstance(title, Path):
            contents = _read_file(title, expected, encoding, former_encoding)
            contents.path = title.resolve()
        elif reader := _frame_reader(source):
            contents = reader(source)
        elif _is_listed(source) or (isinstance(source, list | tuple) and not source):
            check_extent(len(source), 1)
            contents = frames.from_records(source)
        else:
            raise TypeError(
                f"A {type(source).__name__} is no table. Give a file, a DataFrame, a Hugging Face "
                "Dataset, or a list of texts or of dicts."
            )
        if not len(contents):
            raise BadFile("has no rows")
    return contents


def _frame_reader(source: Any) -> Any:
    """By the names of its classes, which needs no import of their libraries."""
    kinds = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__)
    return next((_FRAMES[kind] for kind in kinds if kind in _FRAMES), None)


def _is_listed(source: Any) -> bool:
    is_array = getattr(source, "ndim", 0) == 1 and getattr(source.dtype, "kind", "f") in "OUT"
    if not (is_array or isinstance(source, list | tuple)):
        return False
    first = next((each for each in source if isinstance(each, str) or frames.as_cell(each)), None)
    if isinstance(first, dict):  # one that holds tensors is an item of a dataset
        return not any(getattr(value, "ndim", 0) for value in first.values())
    return isinstance(first, str)


def _read_file(
    path: Path, expected: Collection[str], encoding: str | None, former: str | None
) -> Contents:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".ods") or (suffix == ".xls" and starts_as_workbook(path)):
        check_size(path, MOST_BYTES)
        return from_workbook(path, expected)
    check_size(path, MOST_TABLE_BYTES)
    if suffix in (".parquet", ".pq"):
        return _from_parquet(path)
    text = as_text(path, encoding)
    if former and not encoding and text.unusual_encoding:
        text = as_text(path, former)
    with text.open() as file:
        start = file.read(4096)
    if (
        start.count("\0") > 2
        or suffix in IMAGE_SUFFIXES
        or start.startswith(("%PDF", "<?xml", "<!DOCTYPE"))
    ):
        raise BadFile(f"is not a table in {_FORMATS}, or needs another encoding= or --encoding")
    if suffix in (".json", ".jsonl", ".ndjson"):
        contents = frames.from_records(_records(text, listed=start.lstrip().startswith("[")))
    else:
        contents = from_text(text, expected)
    garbled = any("\ufffd" in "".join(each.some) for each in contents.columns.values())
    if garbled or (text.unusual_encoding and not encoding and not former):
        contents.notes.append(
            f"The file was read as {text.unusual_encoding or 'Unicode'}"
            f"{', and some characters are unreadable' * garbled}. "
            "encoding= or --encoding names another encoding."
        )
    return contents


def _records(text: TextFile, listed: bool) -> Iterator[Any]:
    with text.open() as file:
        if listed:
            yield from items_in(file)
            return
        for number, line in enumerate(lines_in(file), 1):
            try:
                if line.strip():
                    yield json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError) as error:
                raise BadPart(
                    f"line {number} is not valid JSON: {shortened(getattr(error, 'msg', error))}. "
                    "Give a record on each line, or one list of records"
                ) from None


def _from_parquet(path: Path) -> Contents:
    arrow = require("pyarrow", "tables", "Reading Parquet")
    try:
        with require("pyarrow.parquet", "tables", "Reading Parquet").ParquetFile(path) as file:
            batches = file.iter_batches(frames.PART)
            return frames.from_arrow(file.schema_arrow, file.metadata.num_rows, batches)
    except (arrow.ArrowException, OSError) as error:
        raise BadFile(f"cannot be read as Parquet: {shortened(error).rstrip('.')}") from None
