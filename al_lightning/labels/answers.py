"""Reading the files in which labels come back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from al_lightning.core.files import check_size
from al_lightning.labels.sheets import ID_COLUMNS, LABEL_COLUMNS, read_sheet, read_text

MOST_BYTES = 200_000_000
SKIP = "(skip)"


class Answer(NamedTuple):
    place: str
    """Where in the file it is, for messages."""
    sample: str
    choices: list[str]
    outcome: Literal["labeled", "skipped", "empty", "untouched"]
    declares_class: bool = False
    round: str = ""
    """The number of the request that it answers, where the file says."""


def read_answers(path: Path) -> tuple[list[Answer], str]:
    """The answers in a sheet or a Label Studio export, and a name for where they come from."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    check_size(path, MOST_BYTES)
    if path.suffix.lower() != ".json":
        rows = read_sheet(path)
        exported = bool(rows) and "annotation_id" in rows[0][1]
        return [
            _flat(f"row {number}", cells) for number, cells in rows
        ], "Label Studio" if exported else path.name
    try:
        records = json.loads(read_text(path))
        answers = [
            each for number, record in enumerate(records, 1) for each in _task(number, record)
        ]
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None
    except (AttributeError, KeyError, TypeError, RecursionError):
        raise ValueError(
            f"{path} is not a Label Studio export, which is a list of tasks."
        ) from None
    return answers, "Label Studio"


def _first(record: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), "")


def _flat(place: str, record: dict[str, Any]) -> Answer:
    """A row of a sheet, or a record of JSON-MIN. The `suggestion` column is never read."""
    label = _first(record, LABEL_COLUMNS)
    if isinstance(label, str) and label.startswith('{"choices"'):
        label = json.loads(label)
    choices = (
        label["choices"] if isinstance(label, dict) else [str(label)] * bool(str(label).strip())
    )
    outcome: Any = "labeled" if choices else "empty" if record.get("annotation_id") else "untouched"
    if [choice.strip().lower() for choice in choices] == [SKIP]:
        choices, outcome = [], "skipped"
    declared = str(record.get("new_class", "")).strip().lower() == "yes"
    return Answer(
        place,
        str(_first(record, ID_COLUMNS)),
        choices,
        outcome,
        declared,
        str(record.get("al_round", "")),
    )


def _task(number: int, task: dict[str, Any]) -> Iterator[Answer]:
    """Predictions and drafts are not answers."""
    place = f"task {task.get('id', number)}"
    if not isinstance(task.get("data"), dict):
        yield _flat(place, task)
        return
    sample, asked_in = str(_first(task["data"], ID_COLUMNS)), str(task["data"].get("al_round", ""))
    if not task.get("annotations"):
        yield Answer(place, sample, [], "untouched")
    for annotation in task.get("annotations") or ():
        if annotation.get("was_cancelled"):
            yield Answer(place, sample, [], "skipped", round=asked_in)
            continue
        results = [each for each in annotation["result"] if each.get("type") == "choices"]
        ours = [each for each in results if each.get("from_name") in LABEL_COLUMNS] or results
        choices = [str(choice) for each in ours for choice in each["value"]["choices"]]
        yield Answer(place, sample, choices, "labeled" if choices else "empty", round=asked_in)
