"""A column's kind, and the one spelling of each of its cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from al_lightning.core.text import brief
from al_lightning.inputs.sheets.faults import BadPart, shortened
from al_lightning.inputs.tables import names
from al_lightning.inputs.tables.dates import date_in, is_date, is_serial, orders
from al_lightning.inputs.tables.numbers import decimal_marks, is_number, number_in, unit_of

Kind = Literal["text", "number", "date", "category"]

OPAQUE = "\0"
"""Stands for a value that is neither text nor a number, such as an image or an array."""
NO_TEXT = frozenset(("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N"))
_NO_VALUE = frozenset(
    (
        *(each.lower() for each in NO_TEXT),
        *("none", "nat", "n.a.", "?", "-", "--", "–", "—", ".", "inf", "-inf"),
        *("#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"),
    )
)
_INVISIBLE = re.compile("[\0\u200b\ufeff\ud800-\udfff]")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_STRAIGHT = {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "…": "..."}
_CURLED = re.compile(f"[{''.join(_STRAIGHT)}]")
_SENTENCE_ENDS = tuple(".?!。？！؟।")
_LOOKED_AT = 2_000


class Form(NamedTuple):
    kind: Kind
    style: str = ""
    """A number's decimal mark, or what a date starts with, where the cells have shown it."""


class Reading(NamedTuple):
    form: Form
    cells: list[str]
    strays: list[str]
    """The values that do not fit the kind, and count as gaps."""

    def keyed(self) -> list[str]:
        """The cells as they go into keys, which do not depend on a category's usual spelling."""
        if self.form.kind != "category":
            return self.cells
        return list(map({cell: folded(cell) for cell in set(self.cells)}.__getitem__, self.cells))


def tidy(cell: str) -> str:
    if not cell.isascii() or "\0" in cell:
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)).replace("\xa0", " ")
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return cell.strip()


def essence(text: str) -> bytes:
    """The same for texts that differ only in spacing, or as a word processor curls them."""
    if not text.isascii():
        text = _CURLED.sub(lambda found: _STRAIGHT[found[0]], text)
    return " ".join(text.split()).encode(errors="replace")


def folded(category: str) -> str:
    """The same in any letter case or width, and with a stray full stop. Codes keep their case."""
    text = " ".join(unicodedata.normalize("NFKC", category).split()).removesuffix(".")
    return text.casefold() if len(text) > 1 else text


def is_gap(cell: str) -> bool:
    return len(cell) < 9 and cell.lower() in _NO_VALUE


def words_in(text: str) -> float:
    """Where a script has no spaces, two characters make a word."""
    text = text[:500]
    unspaced = 0 if text.isascii() else len(_UNSPACED.findall(text))
    return max(len(text.split()), unspaced / 2)


def ends_a_sentence(text: str) -> bool:
    return text.endswith(_SENTENCE_ENDS) and words_in(text) > 1


class Column:
    """`written` has its cells, without spaces at their ends."""

    def __init__(self, name: str, written: list[str]) -> None:
        self.name, self.written = name, written

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each value occurs, apart from gaps."""
        counts = Counter(self.written)
        for gap in list(filter(is_gap, counts)):
            del counts[gap]
        return counts

    @cached_property
    def filled(self) -> int:
        return self.counts.total()

    @cached_property
    def some(self) -> list[str]:
        """Distinct values from all over the column."""
        return list(islice(self.counts, 0, None, 1 + len(self.counts) // _LOOKED_AT))

    def share(self, fits: Callable[[str], object]) -> float:
        """About how many of the filled cells fit, from 0 to 1."""
        fitting = sum(self.counts[value] for value in self.some if fits(value))
        return fitting / max(1, sum(self.counts[value] for value in self.some))

    def mostly(self, fits: Callable[[str], object]) -> bool:
        # In a short column, one stray value is a large share.
        return self.share(fits) >= min(0.9, max(0.7, 1 - 1.5 / max(1, self.filled)))

    @cached_property
    def kind(self) -> Kind:
        if (self._without_unit or self).mostly(is_number):
            serial = names.names_a_date(self.name) and self.mostly(is_serial)
            return "date" if serial else "number"
        if self.mostly(is_date):
            return "date"
        return "text" if self.some and self._is_free_text() else "category"

    @cached_property
    def decimal_marks(self) -> set[str]:
        return (
            decimal_marks((self._without_unit or self).counts) if self.kind == "number" else set()
        )

    @cached_property
    def _without_unit(self) -> "Column | None":
        """If one unit follows nearly all its numbers."""
        unit = next(filter(None, map(unit_of, self.some[:5])), "")
        if not (unit and self.mostly(lambda cell: unit_of(cell) == unit)):
            return None
        return Column(self.name, [cell.removesuffix(unit) for cell in self.written])

    def _is_free_text(self) -> bool:
        words = sum(map(words_in, self.some)) / len(self.some)
        varied = len(self.counts) / self.filled
        if names.plain(self.name) in names.TEXTS:
            return words >= 2 or varied > 0.5
        if words >= 6 or 2 * sum(map(ends_a_sentence, self.some)) > len(self.some):
            return True
        if len(self.counts) > 100:
            return words >= 3.5 or varied > 0.5
        return words >= 3 and varied > 0.5

    def read(self, form: Form, usual_decimal: Callable[[str], str]) -> Reading:
        """`usual_decimal` gives the table's mark for an unclear number: "" if none, or "?"."""
        if form.kind == "text":
            return Reading(form, ["" if cell in NO_TEXT else cell for cell in self.written], [])
        if form.kind == "number" and self._without_unit:
            return self._without_unit.read(form, usual_decimal)
        spelt: dict[str, str | None]
        if form.kind == "number":
            form = form._replace(style=self._decimal(form.style, usual_decimal))
            spelt = {value: number_in(value, form.style or ".") for value in self.counts}
        elif form.kind == "date":
            form = form._replace(style=self._first(form.style))
            spelt = {value: date_in(value, form.style) for value in self.counts}
        else:
            usual = {folded(value): value for value, _ in reversed(self.counts.most_common())}
            spelt = {value: _category(usual[folded(value)]) for value in self.counts}
            if "+" in spelt:
                spelt["-"] = "-"
        strays = [value for value, cell in spelt.items() if cell is None]
        if 2 * sum(self.counts[value] for value in strays) > self.filled:
            shown = brief([shortened(each, 40) for each in strays[:3]])
            raise BadPart(f"the column {self.name!r} should hold {form.kind}s, but has {shown}")
        # Where a cell is spelt right already, the column holds one string and not two.
        same = {value: value if cell == value else cell for value, cell in spelt.items()}
        return Reading(form, [same.get(cell) or "" for cell in self.written], strays)

    def _decimal(self, before: str, usual_decimal: Callable[[str], str]) -> str:
        proven = self.decimal_marks if self.kind == "number" else decimal_marks(self.counts)
        if len(proven) == 1:
            return next(iter(proven))
        if proven:
            raise self._unclear(
                next(value for value in self.counts if decimal_marks([value]) == {","}),
                "but other numbers there have a decimal point. Write them all in one way",
            )
        marked = [v for v in self.counts if ("," in v or "." in v) and is_number(v)]
        if not marked:
            return before
        usual = usual_decimal(marked[0])
        if usual in (".", ",") or before:
            return usual.strip("?") or before
        # Beside whole numbers such as 950, 1,234 has no fraction.
        if not usual and (len(marked) < len(self.counts) or "," not in "".join(marked)):
            return "."
        raise self._unclear(
            marked[0],
            "where the mark may set off thousands or decimals. Write the numbers without thousands "
            "marks or with a fourth decimal",
        )

    def _first(self, before: str) -> str:
        proven, open_one = orders(self.counts)
        if len(proven) == 1:
            return next(iter(proven))
        if proven or (open_one and not before):
            raise self._unclear(
                open_one or self.some[0],
                "and its dates do not agree on whether the day or the month comes first"
                if proven
                else "where the day or the month may come first",
                ". Write dates as 2024-12-31",
            )
        return before

    def _unclear(self, value: str, *why: str) -> BadPart:
        return BadPart(
            f"the column {self.name!r} has {value!r} in its row {self.written.index(value) + 1}, "
            f"{''.join(why)}, or leave the column out with ignore= or --ignore"
        )


def _category(value: str) -> str:
    return value.lower() if value.lower() in ("true", "false") else " ".join(value.split())
