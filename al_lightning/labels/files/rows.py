"""What every kind of label file is read into."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from al_lightning.core.text import SKIP
from al_lightning.labels.files.own_columns import OwnColumns

Outcome = Literal["labeled", "skipped", "empty", "untouched"]


class Row(NamedTuple):
    """What one person said about one sample, before any name in it is looked up."""

    place: str
    """Where in the file it is, for messages: "row 3", "task 7"."""
    sample: str
    """The id as written."""
    choices: tuple[str, ...]
    """The class names as written."""
    outcome: Outcome
    declares_class: bool = False
    """Whether the person added this class on our page."""
    request: str = ""
    """The id or number of the request that it answers, where the file says."""
    key: str = ""
    """The sample's key, where the file says."""
    by: str = ""
    time: str = ""
    """In UTC, as ISO 8601 with microseconds, so that times sort as text."""
    decides: bool = False
    """Whether it is a reviewer's decision: Label Studio's ground truth."""
    validation: bool = False
    """Whether our export lists the sample as one for measuring."""
    file: Path | None = None
    """In class folders, the image itself."""
    fields: tuple[str, ...] = ()
    """The sample's own cells, in a file that gives no id."""


class Known(NamedTuple):
    """What the project knows, for files that do not say which of their parts hold what."""

    is_class: Callable[[str], bool]
    is_sample: Callable[[str], bool]
    own: OwnColumns | None = None
    """If the samples are the rows of a table."""


class LabelFile(NamedTuple):
    source: str
    """The tool that wrote it, or else the file's name."""
    rows: Iterator[Row]
    """Read on demand, so a fault may show as a ValueError midway."""
    notes: list[str]
    """Sentences for the user, complete once `rows` is exhausted."""
    encoding: str = ""
    """What a text was read as, unless that was UTF-8 or UTF-16."""


def outcome_of(choices: tuple[str, ...], if_none: Outcome) -> tuple[tuple[str, ...], Outcome]:
    """The classes among the choices, and what the choices amount to."""
    if len(choices) == 1 and choices[0].strip().lower() == SKIP:
        return (), "skipped"
    return choices, "labeled" if choices else if_none
