"""Dates and times as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:n]: m for m, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, len(name))}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?")
_SERIAL = re.compile(r"[34][0-9]{4}(\.[0-9]+)?")
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/. 年]) ?"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月] ?(?P<c>\d{1,4})日?"
    r"(?:,?[t ](?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[-+]\d\d:?\d\d)?)?"
)


def date_in(cell: str, first: str) -> str | None:
    """In ISO 8601, or None. `first` is "day" or "month", for dates such as 01/02/2024."""
    if is_serial(cell):
        cell = str(datetime(1899, 12, 30) + timedelta(seconds=round(float(cell) * 86_400)))
    if not 6 <= len(cell) <= 50:
        return None
    try:
        time = _iso(cell) or _written(" ".join(cell.lower().split()), first)
        if time.tzinfo:
            time = time.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, KeyError, OverflowError):
        return None
    return time.isoformat(timespec="seconds").removesuffix("T00:00:00")


def is_date(cell: str) -> bool:
    return not is_serial(cell) and bool(date_in(cell, "day") or date_in(cell, "month"))


def is_serial(cell: str) -> bool:
    """Whether it can be a date from 1982 to 2036 as a spreadsheet counts them."""
    return bool(_SERIAL.fullmatch(cell))


def orders(cells: Iterable[str]) -> tuple[set[str], str | None]:
    """What these cells prove to come first, and one that can be read in both ways."""
    proven, open_one = set(), None
    for cell in cells:
        if cell[:4].isdigit():
            continue
        day, month = date_in(cell, "day"), date_in(cell, "month")
        if day and month and day != month:
            open_one = open_one or cell
        elif day != month:
            proven.add("day" if day else "month")
    return proven, open_one


def _iso(cell: str) -> datetime | None:
    try:
        return datetime.fromisoformat(cell) if _ISO.fullmatch(cell) else None
    except ValueError:
        return None


def _written(cell: str, first: str) -> datetime:
    if not (found := _WRITTEN.fullmatch(cell)):
        raise ValueError(cell)
    a, b, c = found["a"], found["b"], found["c"]
    if a.isdigit() and len(a) == 4:
        year, month, day = a, b, c
    elif a.isalpha() or (b.isdigit() and first == "month" and found["gap"] != "."):
        month, day, year = a, b, c
    else:
        day, month, year = a, b, c
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year
    hour = int(found["h"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    zone = found["zone"] if (found["zone"] or "z")[0] in "+-" else ""
    number = int(month) if month.isdigit() else _MONTH[month]
    start = datetime.fromisoformat(f"{year}-{number:02}-{int(day):02}T{hour:02}:00{zone}")
    return start + timedelta(minutes=int(found["m"] or 0), seconds=float(found["s"] or 0))
