"""Which column identifies, which holds labels, and which are learned from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from al_lightning.core.text import brief
from al_lightning.inputs.sheets.faults import BadFile, BadPart
from al_lightning.inputs.tables import names
from al_lightning.inputs.tables.columns import OPAQUE, Column, Form, folded
from al_lightning.inputs.tables.contents import Contents
from al_lightning.inputs.tables.identifiers import find_id_column, holds_addresses, is_identifier
from al_lightning.inputs.tables.label_column import find_label_column, plain_label_column, repeats
from al_lightning.inputs.tables.marks import digest

_ADDRESSES, _IGNORED, NEW = "paths or URLs, not text", "as asked", "new since the project began"
_EMPTY, _CONSTANT = "empty", "the same in every row"
_WITNESSES = 8


class Choices(NamedTuple):
    """What the user said about a table. None means that nothing was said.

    Attributes:
        id_column: the column that names each sample, or "" if there is none.
        label_column: the column with the labels so far, or "" if there is none.
        columns: the columns to learn from.
        ignore: the columns not to learn from.
        encoding: of a text file, if it is not to be detected.
    """

    id_column: str | None = None
    label_column: str | None = None
    columns: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    encoding: str | None = None


class Roles(NamedTuple):
    id_column: str | None
    label_column: str | None
    forms: dict[str, Form]
    """Of the columns to learn from."""
    left_out: dict[str, str]
    """The other columns, and why."""

    def settings(self, contents: Contents) -> dict[str, Any]:
        used = filter(None, (self.id_column, self.label_column, *self.forms))
        return {
            **self._asdict(),
            "forms": {name: list(form) for name, form in self.forms.items()},
            # By its place and a few of its values, a column is known under another name.
            "witnesses": {
                name: [
                    list(contents.columns).index(name),
                    *map(digest, contents.columns[name].some[:_WITNESSES]),
                ]
                for name in used
            },
        }


def recall(contents: Contents, settings: dict[str, Any]) -> Roles:
    """The former roles of the columns that are still there, under their present names."""
    now = {old: contents.find(old) for old in (*settings["witnesses"], *settings["left_out"])}
    for old in [name for name in settings["witnesses"] if now[name] is None]:
        new = [each for name, each in contents.columns.items() if name not in now.values()]
        # Pasted predictions have the values of the label column.
        if old != settings["label_column"]:
            now[old] = _renamed(contents, new, *settings["witnesses"][old])
        contents.notes.append(
            f"The column {old!r} is " + (f"now called {now[old]!r}." if now[old] else "gone.")
        )
    contents.renamed = {old: name for old, name in now.items() if name and name != old}
    return Roles(
        now.get(settings["id_column"]),
        now.get(settings["label_column"]),
        {name: Form(*form) for old, form in settings["forms"].items() if (name := now[old])},
        {name: why for old, why in settings["left_out"].items() if (name := now[old])},
    )


def _renamed(contents: Contents, new: list[Column], place: int, *witnesses: str) -> str | None:
    if len(contents.columns) == len(new) == 1:
        return new[0].name
    if len(witnesses) < _WITNESSES:  # other columns may have these few values too
        new = [each for each in new if list(contents.columns).index(each.name) == place]
    for column in new:
        seen = set(witnesses).intersection(map(digest, column.counts))
        if 2 * len(seen) > len(witnesses) and names.plain(column.name) not in names.MODEL_OUTPUT:
            return column.name
    return None


def assign(
    contents: Contents, classes: Sequence[str], choices: Choices, before: Roles | None
) -> Roles:
    wanted, ignored = _listed(contents, choices.columns), _listed(contents, choices.ignore)
    id_column = choices.id_column and contents.require(choices.id_column)
    label_column = choices.label_column and contents.require(choices.label_column)
    said = [*filter(None, (id_column, label_column)), *{*wanted}]
    if twice := sorted({name for name in said if said.count(name) > 1} | {*wanted} & {*ignored}):
        raise BadPart(f"the column {twice[0]!r} is given two roles, and can have only one")
    free = [name for name in contents.columns if name not in (*said, *ignored)]
    if id_column is None:
        id_column = before.id_column if before else find_id_column(contents, free)
        id_column = id_column if id_column in free else None
    candidates = [contents.columns[name] for name in free if name != id_column]
    if label_column is None:
        label_column = _label_column(contents, candidates, classes, before)
    rest = [c for name, c in contents.columns.items() if name not in (id_column, label_column)]
    labels = contents.columns.get(label_column or "")
    unused_labels = plain_label_column(rest, classes) if len(rest) > 1 else []
    left_out = {}
    for column in rest:
        name = column.name
        if name in ignored or (wanted and name not in wanted):
            why = _IGNORED
        elif OPAQUE in column.counts:
            why = "neither text nor numbers"
        elif wanted:
            why = ""
        elif before and (kept := _as_before(column, before, choices)) is not None:
            why = kept
        elif column in unused_labels:
            why = "holds labels"
        else:
            why = _why_not(column, alone=len(rest) == 1)
        settled = wanted or (
            before and before.label_column == label_column and name in before.forms
        )
        if not why and not settled and labels and len(rest) > 1 and repeats(column, labels):
            why = "repeats the labels"
        if why:
            left_out[name] = why
    learned = [column for column in rest if column.name not in left_out]
    if not learned:
        raise _nothing_left(left_out)
    forms = {
        column.name: (before and before.forms.get(column.name)) or _form(column, len(learned) == 1)
        for column in learned
    }
    return Roles(id_column or None, label_column or None, forms, left_out)


def _listed(contents: Contents, given: Sequence[str] | None) -> list[str]:
    return list(map(contents.require, [given] if isinstance(given, str) else given or ()))


def _label_column(
    contents: Contents, candidates: list[Column], classes: Sequence[str], before: Roles | None
) -> str | None:
    if before is None:
        return find_label_column(candidates, classes) if len(contents.columns) > 1 else None
    if before.label_column is not None:
        return next((each.name for each in candidates if each.name == before.label_column), None)
    # A new column of class names may be pasted predictions, so its name has to say so too.
    new = [
        each
        for each in plain_label_column(candidates, classes)
        if each.name not in before.forms
        and before.left_out.get(each.name, NEW) in (NEW, _EMPTY)
        and names.plain(each.name) in (*names.LABELS, *names.MAYBE_LABELS)
    ]
    return new[0].name if len(new) == 1 else None


def _as_before(column: Column, before: Roles, choices: Choices) -> str | None:
    """Why it stays out, "" if it stays in, or None if it is to be judged anew."""
    if (name := column.name) in before.forms:
        return ""
    if name in (before.id_column, before.label_column):
        return "an identifier" if name == before.id_column else "holds labels"
    why = before.left_out.get(name, NEW)
    if why in (_EMPTY, _CONSTANT) and why != _why_not(column, alone=False):
        return NEW
    return None if why == _IGNORED and choices.ignore is not None else why


def _why_not(column: Column, alone: bool) -> str:
    if holds_addresses(column):
        return _ADDRESSES
    if alone:
        return ""
    if not column.filled:
        return _EMPTY
    if names.plain(column.name) in (*names.MODEL_OUTPUT, *names.OURS):
        return "a model's output"
    same = len(column.counts) < 10 and len(set(map(folded, column.counts))) == 1
    if same and column.filled >= max(2, 0.95 * len(column.written)):
        return _CONSTANT
    if not is_identifier(column):
        return ""
    return "an identifier" + ", with repeats or gaps" * (len(column.counts) < len(column.written))


def _form(column: Column, alone: bool) -> Form:
    if alone and (column.kind == "category" or names.plain(column.name) == "text"):
        return Form("text")
    if column.kind == "number" and names.names_an_id(column.name):
        return Form("category")
    return Form(column.kind)


def _nothing_left(left_out: dict[str, str]) -> BadFile:
    reasons = "".join(
        f"; {name!r} is left out ({why})" for name, why in list(left_out.items())[:20]
    )
    if addresses := [name for name, why in left_out.items() if why == _ADDRESSES]:
        return BadFile(
            f"has no column to learn from: {brief(addresses)} holds paths or URLs, not text. For "
            "images, give their folder, and import the table if it has labels"
        )
    return BadFile(f"has no column to learn from{reasons}. Name some with columns= or --columns")
