"""Sources whose values have types: DataFrames, Arrow tables, datasets, records and lists."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from itertools import islice
from numbers import Number
from typing import Any

from al_lightning.inputs.sheets.faults import BadPart, shortened
from al_lightning.inputs.tables.columns import OPAQUE
from al_lightning.inputs.tables.contents import Contents, Gathering, check_extent

PART = 10_000


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, int | Number | date | time) or type(value).__name__ in ("UUID", "bool"):
        return str(value)
    if hasattr(value, "tolist"):
        return as_cell(value.tolist())
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    return OPAQUE


def from_records(records: Iterable[Any]) -> Contents:
    """A record that is a text, and no mapping, is the column `text`."""
    gathering, header, records = Gathering(), dict[str, None](), iter(records)
    only_texts = True
    while part := list(islice(records, PART)):
        only_texts = only_texts and not any(isinstance(each, Mapping) for each in part)
        rows = [_row(each, gathering.size + n) for n, each in enumerate(part)]
        header.update((name, None) for row in rows for name in row)
        check_extent(gathering.size + len(rows), len(header))
        gathering.add([[row.get(name, "") for row in rows] for name in header])
    contents = gathering.contents(header)
    contents.named = not only_texts
    return contents


def _row(record: Any, position: int) -> dict[str, str]:
    if isinstance(record, Mapping):
        return dict(_flattened(record))
    if isinstance(record, str) or not as_cell(record):
        return {"text": as_cell(record)}
    raise BadPart(f"item {position} is {shortened(repr(record), 40)}, not a text or a record")


def _flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", as_cell(value)


def from_pandas(frame: Any) -> Contents:
    unnamed = frame.ndim == 1 and frame.name is None
    if frame.ndim == 1:
        frame = frame.to_frame("text" if unnamed else frame.name)
    index = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index:
        frame = frame.reset_index(index)

    def values(series: Any) -> list[Any]:
        # As a double, the float32 0.1 is 0.10000000149.
        short = str(series.dtype).lower() in ("float32", "float16")
        cells = (series.astype(str) if short else series).tolist()
        return [None if gap else c for c, gap in zip(cells, series.isna().tolist(), strict=True)]

    parts = (
        [values(series) for _, series in frame.iloc[start : start + PART].items()]
        for start in range(0, len(frame), PART)
    )
    contents = _gathered(list(map(str, frame.columns)), len(frame), parts)
    contents.named, contents.index = not unnamed, str(index[0]) if len(index) == 1 else None
    if not index and frame.index.tolist() != [*range(len(frame))]:
        contents.notes.append(
            "The DataFrame's index has no name, so it gives no ids. Look positions up with .iloc, "
            "not .loc, or pass frame.rename_axis('id')."
        )
    return contents


def from_polars(frame: Any) -> Contents:
    unnamed = not hasattr(frame, "columns") and not frame.name
    if not hasattr(frame, "columns"):
        frame = frame.to_frame(frame.name or "text")
    parts = (
        [(each.cast(str) if str(each.dtype) == "Float32" else each).to_list() for each in part]
        for part in frame.iter_slices(PART)
    )
    contents = _gathered(frame.columns, len(frame), parts)
    contents.named = not unnamed
    return contents


def from_arrow(schema: Any, size: int, batches: Iterable[Any]) -> Contents:
    """Hugging Face keeps the names of its classes in the schema."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    class_names = {
        name: feature["names"]
        for name, feature in about.get("info", {}).get("features", {}).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }

    def values(name: str, array: Any) -> list[Any]:
        if name in class_names:
            return list(map(dict(enumerate(class_names[name])).get, array.to_pylist()))
        if "binary" in str(array.type):
            return [OPAQUE] * len(array)
        return (array.cast("string") if str(array.type) == "float" else array).to_pylist()

    parts = (list(map(values, schema.names, batch.columns)) for batch in batches)
    contents = _gathered(schema.names, size, parts)
    contents.class_names = class_names
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    if len(index) == 1 and isinstance(index[0], str) and not index[0].startswith("__"):
        contents.index = contents.find(index[0])
    return contents


def from_dataset(dataset: Any) -> Contents:
    batches = dataset.with_format("arrow").iter(PART)
    return from_arrow(dataset.features.arrow_schema, len(dataset), batches)


def _gathered(header: Sequence[str], size: int, parts: Iterable[list[list[Any]]]) -> Contents:
    check_extent(size, len(header))
    gathering = Gathering()
    for part in parts:
        gathering.add([[v if type(v) is str else as_cell(v) for v in values] for values in part])
    return gathering.contents(header)
