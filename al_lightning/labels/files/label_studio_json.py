"""Label Studio's exports as JSON and JSON-MIN. Its CSV is read as a sheet."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from al_lightning.inputs.sheets.decoding import TextFile, as_text
from al_lightning.inputs.sheets.faults import BadFile, shortened
from al_lightning.inputs.sheets.json_list import items_in
from al_lightning.labels.files import columns
from al_lightning.labels.files.fields import choices_in, label_studio_user, text_of, utc_time
from al_lightning.labels.files.flat_rows import RowMaker, field_columns, row_maker
from al_lightning.labels.files.own_columns import OwnColumns
from al_lightning.labels.files.rows import LabelFile, Row, outcome_of

Record = dict[str, Any]


def read_label_studio(path: Path, own: OwnColumns | None, encoding: str | None) -> LabelFile:
    text = as_text(path, encoding)
    return LabelFile("Label Studio", _rows(text, own), [], text.unusual_encoding)


def _rows(text: TextFile, own: OwnColumns | None) -> Iterator[Row]:
    with text.open() as file:
        try:
            for number, task in enumerate(items_in(file), 1):
                place = f"task {shortened(task.get('id', number), 40)}"
                if isinstance(task.get("data"), dict):
                    yield from _annotations(place, task, _translated(task["data"], own))
                else:
                    yield _flat(place, _translated(task, own))
        except (AttributeError, KeyError, TypeError, RecursionError):
            raise BadFile("is not a Label Studio export, which is a list of tasks") from None


def _translated(record: Record, own: OwnColumns | None) -> Record:
    return (
        record
        if own is None
        else dict(zip(own.translate(list(record)), record.values(), strict=True))
    )


def _annotations(place: str, task: Record, data: Record) -> Iterator[Row]:
    """Predictions and drafts are not answers."""
    values = list(data.values())
    fields = tuple(text_of(values[column]) for column in field_columns(list(data)))
    sample = _sample(data)
    request, key = _first(data, columns.REQUESTS), _first(data, ["al_key"])
    if not task.get("annotations"):
        yield Row(place, sample, (), "untouched", request=request, key=key)
    for annotation in task.get("annotations") or ():
        if annotation.get("was_cancelled"):
            choices, outcome = outcome_of((), "skipped")
        else:
            choices, outcome = outcome_of(_chosen(annotation["result"]), "empty")
        yield Row(
            place,
            sample,
            choices,
            outcome,
            request=request,
            key=key,
            fields=fields,
            by=label_studio_user(annotation.get("completed_by")),
            time=utc_time(_first(annotation, ["updated_at", "created_at"])),
            decides=annotation.get("ground_truth") is True,
        )


def _chosen(result: list[Record]) -> tuple[str, ...]:
    controls = [each for each in result if each.get("type") == "choices"]
    ours = [each for each in controls if each.get("from_name") in columns.LABELS] or controls
    return tuple(str(choice) for each in ours for choice in each["value"]["choices"])


def _flat(place: str, record: Record) -> Row:
    label = next((record[name] for name in columns.LABELS if record.get(name) is not None), "")
    if isinstance(label, dict | list):
        choices = tuple(map(str, label["choices"] if isinstance(label, dict) else label))
    else:
        choices = choices_in(str(label))
    cells = [json.dumps(v) if isinstance(v, dict) else text_of(v) for v in record.values()]
    return _row_maker(tuple(record))(place, cells, _sample(record), choices)


@lru_cache(maxsize=8)
def _row_maker(keys: tuple[str, ...]) -> RowMaker:
    return row_maker(keys, label_studio=True)


def _sample(record: Record) -> str:
    return _first(record, columns.IDS) or shortened(_first(record, [f"{columns.FIELD}0"]), 40)


def _first(record: Record, names: Iterable[str]) -> str:
    for name in names:
        if record.get(name) is not None:
            return str(record[name])
    return ""
