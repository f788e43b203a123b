"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥￥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|元)"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−]?)\s?{_CURRENCY}?\s?(?P<inner>[-−]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’\s]{0,40}[0-9])?\.?)(?P<power>[eE][-+]?[0-9]{1,3})?"
    rf"(?P<after>-?)\s?(?:(?P<percent>%)|{_CURRENCY})?(?(open)\))"
)
_GROUPED = r"[1-9]\d{0,2}(?:[%s'’\s]\d{2,3})*[%s'’\s]\d{3}"
_DIGITS = {
    ".": re.compile(rf"(\d*|{_GROUPED % (',', ',')})(?:\.(\d*))?"),
    ",": re.compile(rf"(\d*|{_GROUPED % ('.', '.')})(?:,(\d+))?"),
}
_PLAIN = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~"))}
_UNIT = re.compile(r"[-+−]?[0-9.,]+( [^\W\d][\w/]{0,6}| ?°[CF]?|[kcm]?[gm]|ml|ms|min)")
_MARKS = re.compile(r"\D")


def number_in(cell: str, decimal: str) -> str | None:
    """In one spelling for each value, or None. `decimal` is the mark before the fraction."""
    if (simple := _PLAIN.fullmatch(cell)) and (decimal == "." or not simple[1]):
        return _spelt(float(cell))
    if not cell.isascii() and len(cell) < 60:
        cell = cell.translate(_FULL_WIDTH)
    if not (found := _DRESSED.fullmatch(cell)):
        return None
    if not (digits := _DIGITS[decimal].fullmatch(found["digits"])):
        return None
    value = float(f"{_MARKS.sub('', digits[1])}.{digits[2] or 0}{found['power'] or ''}")
    if found["open"] or found["inner"] or found["after"] or found["sign"] in ("-", "−"):
        value = -value
    return _spelt(value / 100 if found["percent"] else value) if math.isfinite(value) else None


def is_number(cell: str) -> bool:
    return number_in(cell, ".") is not None or number_in(cell, ",") is not None


def unit_of(cell: str) -> str:
    """What follows the number in `12 kg`."""
    found = _UNIT.fullmatch(cell)
    return found[1] if found else ""


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these cells prove. 1,234 proves neither."""
    proven = set()
    for cell in cells:
        if "," in cell or ("." in cell and "." not in proven):
            fitting = [mark for mark in ".," if number_in(cell, mark) is not None]
            if len(fitting) == 1:
                proven.add(fitting[0])
    return proven


def _spelt(value: float) -> str:
    # A spreadsheet keeps 15 digits.
    return f"{value + 0.0:.15g}"
