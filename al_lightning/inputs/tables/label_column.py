"""Which column holds the labels, and what they say."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache

from al_lightning.core.text import SKIP, brief, loosen
from al_lightning.inputs.sheets.faults import BadPart
from al_lightning.inputs.tables import names
from al_lightning.inputs.tables.columns import OPAQUE, Column, is_gap

_COMMON = re.compile(r"[-+\d.]+|[a-z]|yes|no|true|false|low|medium|high|other|unknown|none|是|否")
_WHOLE = re.compile(r"^(-?\d+)\.0+$")


def class_speller(classes: Sequence[str]) -> Callable[[str], str | None]:
    """From a cell to the one class that it fits."""
    exact, alike = set(classes), dict[str, list[str]]()
    for name in classes:
        alike.setdefault(_loose(name), []).append(name)

    @cache
    def spell(cell: str) -> str | None:
        if cell in exact:
            return cell
        fitting = alike.get(_loose(cell), []) if len(cell) < 1000 else []
        return fitting[0] if len(fitting) == 1 else None

    return spell


def labels_in(column: Column, classes: Sequence[str]) -> list[str]:
    """A label or "" for each row. A class may be called NA or None."""
    if OPAQUE in column.counts:
        raise BadPart(f"the label column {column.name!r} holds values that are not class names")
    spell = class_speller(classes)
    # With no classes to go by, only `none` is likelier a class than a gap.
    blank = {c for c in set(column.written) if is_gap(c) and c.lower() != "none"} | {SKIP}
    usual = {_loose(cell): cell for cell, _ in reversed(Counter(column.written).most_common())}
    said = {
        cell: spell(cell) or ("" if cell in blank else _WHOLE.sub(r"\1", usual[_loose(cell)]))
        for cell in set(column.written)
    }
    return list(map(said.__getitem__, column.written))


def in_order(names: Collection[str]) -> list[str]:
    """Numbers by their value, and other names by their letters."""
    if all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in names):
        return sorted(names, key=float)
    return sorted(names)


def plain_label_column(columns: Sequence[Column], classes: Sequence[str]) -> list[Column]:
    """Those that leave no doubt that they hold labels, the likeliest first."""
    named = [each for each in columns if names.plain(each.name) in names.LABELS]
    fitting = _fitting(columns, classes)
    if both := [each for each in named if each in fitting]:
        return both
    if all(_COMMON.fullmatch(_loose(name)) for name in classes):
        return named
    fitting.sort(key=lambda each: names.plain(each.name) not in names.MAYBE_LABELS)
    # Datasets often have the number of a class in `label`, and its name beside it.
    return [each for each in named if not (fitting and each.kind == "number")] or fitting


def find_label_column(columns: Sequence[Column], classes: Sequence[str]) -> str | None:
    """Refuses to guess, as a label among the features would spoil every estimate."""
    if plain := plain_label_column(columns, classes):
        if all(repeats(each, plain[0], least=0) for each in plain[1:]):
            return plain[0].name
        raise _in_doubt(plain)
    maybe = [each for each in columns if names.plain(each.name) in names.MAYBE_LABELS]
    if classes:
        spell, fitting = class_speller(classes), _fitting(columns, classes)
        if len(fitting) == 1 and fitting[0] in maybe and len(columns) <= 3:
            return fitting[0].name
        # Beside nothing but texts, it may hold the labels under other names.
        texts = all(each.kind == "text" for each in columns if each not in maybe)
        partly = [each for each in maybe if texts or not each.filled or each.share(spell) > 0]
        # Whatever its name, it may hold them beside classes that were not listed.
        partly += (
            each
            for each in columns
            if each.kind == "category"
            and names.plain(each.name) not in names.MODEL_OUTPUT
            and each.share(lambda cell: spell(cell) and not _COMMON.fullmatch(_loose(cell))) > 0.1
        )
        flags = [each for each in columns if spell(each.name) and len(each.counts) <= 2]
        doubtful = [each for each in columns if each in (*fitting, *partly, *flags)]
        if len(doubtful) == 1 and not doubtful[0].filled:
            return doubtful[0].name
    else:
        doubtful = [each for each in maybe if len(each.counts) < each.filled or each.kind != "text"]
        others = [each for each in columns if each not in doubtful and each.filled]
        if len(doubtful) == 1 and all(each.kind == "text" for each in others):
            return doubtful[0].name
    if doubtful:
        raise _in_doubt(doubtful)
    return None


def repeats(column: Column, labels: Column, least: int = 20) -> bool:
    """Whether each gives the other away, in at least so many rows or in all."""
    if least and not 2 <= len(column.counts) <= min(10_000, column.filled / 3):
        return False
    pairs = {
        (cell, _loose(label))
        for cell, label in set(zip(column.written, labels.written, strict=True))
        if cell in column.counts and label in labels.counts
    }
    one_to_one = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
    enough = labels.filled >= min(least, len(labels.written)) and len(pairs) > 1
    return one_to_one and (enough or not least)


def _fitting(columns: Sequence[Column], classes: Sequence[str]) -> list[Column]:
    spell = class_speller(classes)
    return [
        each
        for each in (columns if classes else ())
        if names.plain(each.name) not in names.MODEL_OUTPUT and each.mostly(spell)
    ]


def _loose(name: str) -> str:
    name = loosen(unicodedata.normalize("NFKC", name))
    return _WHOLE.sub(r"\1", name).removesuffix(".").replace("_", "").replace(" ", "")


def _in_doubt(columns: Sequence[Column]) -> BadPart:
    return BadPart(
        f"{'one of ' * (len(columns) > 1)}{brief([each.name for each in columns])} may hold the "
        "labels. Name the label column with label_column= or --label-column NAME, or say that "
        'there is none with label_column="" or --label-column ""'
    )
