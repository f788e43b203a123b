"""From a source of samples to a Table, with a word on what became of each column."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from al_lightning.core.text import brief
from al_lightning.inputs.sheets.faults import BadFile, naming, shortened
from al_lightning.inputs.tables.columns import Column, Form
from al_lightning.inputs.tables.contents import Contents
from al_lightning.inputs.tables.identifiers import blank_rows, find_id_column
from al_lightning.inputs.tables.names import plain
from al_lightning.inputs.tables.roles import NEW, Choices, Roles, assign, recall
from al_lightning.inputs.tables.sources import read_source, title_of
from al_lightning.inputs.tables.table import Table

_NOTHING_SAID = Choices()


def open_table(
    source: Any,
    classes: Sequence[str] = (),
    choices: Choices = _NOTHING_SAID,
    remembered: dict[str, Any] | None = None,
) -> Table:
    """Read a table of samples, or raise a ValueError that says what is unclear in it.

    Args:
        source: a file, a DataFrame, a Hugging Face Dataset, or a list of texts or of dicts.
        classes: the names by which a label column can be recognised.
        choices: what the user said.
        remembered: the `settings` of the table as it was last opened.
    """
    former = remembered or {}
    said = (choices.id_column, choices.label_column, *(choices.columns or ()))
    expected = {plain(name) for name in (*said, *former.get("witnesses", ())) if name}
    contents = read_source(source, expected, choices.encoding, former.get("encoding"))
    with naming(title_of(source)):
        roles = assign(contents, classes, choices, recall(contents, former) if former else None)
        if not contents.named and len(roles.forms) > 1 and not choices.columns:
            first = [shortened(each.written[0], 20) for each in contents.columns.values()]
            raise BadFile(
                f"seems to have no header, as it starts with {brief(first, 5)}. Add a row that "
                "names the columns. If that is one, give some of them in columns= or --columns"
            )
        if roles.id_column is not None:
            _drop_blank_rows(contents, roles.id_column)
        table = Table(contents, roles, classes, choices.encoding or former.get("encoding"))
        empty: Sequence[int] = range(len(table.ids))
        for cells in table.cells.values():
            empty = [row for row in empty if not cells[row]]
        if len(empty) == len(table.ids):
            raise BadFile(f"has nothing in {brief(list(table.cells))}")
    if not former:
        table.guessed = [n for n in ("label_column", "columns") if getattr(choices, n) is None]
    table.notes.insert(0, _summary(table, roles, contents.named))
    if roles.left_out:
        reasons = [f"{shortened(name, 40)!r} ({why})" for name, why in roles.left_out.items()]
        hint = " --label-column or --columns brings a new one in." * (
            NEW in roles.left_out.values()
        )
        table.notes.append(f"Columns left out: {_some(reasons)}.{hint}")
    if empty:
        table.notes.append(
            f"Left out {len(empty):,} {'row' if len(empty) == 1 else 'rows'} with nothing to learn "
            f"from: {brief([table.ids[row] for row in empty])}."
        )
    return table


class LatestTable:
    """Gives a table, and reads it again whenever its file has changed."""

    def __init__(self, table: Table, classes: Callable[[], Sequence[str]]) -> None:
        self._table, self._classes, self._stamp = table, classes, _stamp_of(table.path)

    def __call__(self) -> Table:
        if (stamp := _stamp_of(path := self._table.path)) != self._stamp:
            self._table = open_table(path, self._classes(), remembered=self._table.settings)
            self._stamp = stamp
        return self._table


def _stamp_of(path: Path | None) -> object:
    stat = path.stat() if path and path.is_file() else None
    return stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def open_like(source: Any, layout: dict[str, Any], classes: Sequence[str] | None = None) -> Table:
    """New samples, read with the columns and kinds of a table's `layout`. Every row is kept.

    Their labels are read only if there are `classes`.
    """
    forms = {name: Form(*form) for name, form in layout["forms"].items()}
    contents = read_source(source, set(map(plain, forms)), None, layout["encoding"])
    with naming(title_of(source)):
        if len(contents.columns) == len(forms) == 1:
            found = dict(zip(forms, contents.columns, strict=True))
        else:
            found = {name: contents.require(name) for name in forms}
        id_column = layout["id_column"] and contents.find(layout["id_column"])
        spare = [name for name in contents.columns if name not in found.values()]
        id_column = id_column or find_id_column(contents, spare)
        ids = contents.columns[id_column].written if id_column else []
        if id_column and "" not in ids and len(set(ids)) == len(ids):
            found[id_column] = id_column
        else:
            why = f", as {id_column!r} has repeats or gaps" * bool(id_column)
            contents.notes += [f"The ids of {contents.path} are positions{why}."] * bool(
                contents.path
            )
            id_column = None
        columns = {n: Column(n, contents.columns[there].written) for n, there in found.items()}
        contents.columns = contents.columns | columns
        labels = None
        if classes is not None:
            labels = contents.require(layout["label_column"] or "label")
        roles = Roles(id_column, labels, forms, {})
        return Table(contents, roles, classes or (), layout["encoding"])


def _drop_blank_rows(contents: Contents, id_column: str) -> None:
    if blank := blank_rows(contents, contents.columns[id_column]):
        contents.columns = {
            name: Column(name, [cell for row, cell in enumerate(each.written) if row not in blank])
            for name, each in contents.columns.items()
        }


def _summary(table: Table, roles: Roles, named: bool) -> str:
    learned = _some([f"{shortened(name, 40)!r} ({kind})" for name, kind in table.kinds.items()])
    origin = f" from {table.path.name}{', which has no header' * (not named)}" if table.path else ""
    ids = f"are in {roles.id_column!r}" if roles.id_column else "are positions, from 0"
    labels = f"{len(table.labels):,} labels are in {roles.label_column!r}"
    return (
        f"Read {len(table.ids):,} {'row' if len(table.ids) == 1 else 'rows'}{origin}. Learning "
        f"from {learned}. Ids {ids}, and "
        f"{labels if roles.label_column else 'there is no label column'}."
    )


def _some(parts: list[str], most: int = 30) -> str:
    return ", ".join(parts[:most]) + f" and {len(parts) - most} more" * (len(parts) > most)
