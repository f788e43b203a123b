"""Authors, times and choices, read the same way from every format."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from al_lightning.labels.files.writing import spellings

_USER_NUMBER = re.compile(r"([0-9]+)(?:\.0)?")


def text_of(value: object) -> str:
    return "" if value is None else str(value)


def as_typed(cell: str) -> str:
    """Without the apostrophe that kept it from being run as a formula."""
    return spellings(cell)[0].strip() if "'" in cell else cell.strip()


def utc_time(text: str) -> str:
    """A time with no zone counts as UTC, so that a file means the same on every machine."""
    try:
        time = datetime.fromisoformat(text.strip())
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return ""
    return time.isoformat(timespec="microseconds")


def label_studio_user(user: Any) -> str:
    """Its exports give a number, an email address, or an object with both."""
    if isinstance(user, str) and user.startswith("{"):
        user = _embedded(user)
    if isinstance(user, dict):
        user = user.get("email") or user.get("id")
    name = as_typed(text_of(user))
    number = _USER_NUMBER.fullmatch(name)
    return f"annotator {number[1]}" if number else name


def choices_in(cell: str) -> tuple[str, ...]:
    """Label Studio's flat exports put several choices into one cell, as JSON."""
    if cell.startswith("{"):
        match _embedded(cell):
            case {"choices": list(choices)}:
                return tuple(map(str, choices))
    return (cell,) if cell.strip() else ()


def _embedded(cell: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return cell
