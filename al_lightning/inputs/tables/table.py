"""The rows of a table, known by the cells that are learned from."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any

from al_lightning.core.catalog import Catalog, SampleId, Sighting, content_key
from al_lightning.core.text import brief
from al_lightning.inputs.sheets.faults import BadFile, shortened
from al_lightning.inputs.tables.columns import NO_TEXT, Column, Form, Kind, essence, tidy
from al_lightning.inputs.tables.contents import Contents
from al_lightning.inputs.tables.identifiers import ids_in
from al_lightning.inputs.tables.label_column import in_order, labels_in
from al_lightning.inputs.tables.marks import Search, marks_of
from al_lightning.inputs.tables.names import plain
from al_lightning.inputs.tables.roles import Roles


class Table(Catalog):
    """Samples that are texts, or rows of mixed columns. `open_table` makes one.

    Attributes:
        path: its file, if it came from one.
        kinds: the columns to learn from, in order.
        cells: for each of those, a string for each row: "" for a gap, a number that `float`
            reads, a date in ISO 8601, or text.
        keyed: the same, in an order and with spellings that do not depend on the file's.
        labels: the filled cells of the label column.
        classes: those that the label column declares, or else holds.
        guessed: "label_column" and "columns", unless the user or a project settled them.
        left_out: the columns that have no role.
        notes: sentences for the user, on what was read and what was left out.
        settings: what `open_table` takes as `remembered`. It can be stored as JSON.
    """

    has_exact_marks = False

    def __init__(
        self, contents: Contents, roles: Roles, classes: Sequence[str], encoding: str | None
    ) -> None:
        self.path, self.notes = contents.path, contents.notes
        self.id_column, self.label_column = roles.id_column, roles.label_column
        self.left_out = list(roles.left_out)
        self._ids: Sequence[SampleId] = range(len(contents))
        if self.id_column is not None:
            self._ids = ids_in(contents.columns[self.id_column])
        readings = {name: contents.read(name, form) for name, form in roles.forms.items()}
        self.kinds: dict[str, Kind] = {name: each.form.kind for name, each in readings.items()}
        self.cells = {name: each.cells for name, each in readings.items()}
        self.labels: dict[SampleId, str] = {}
        if self.label_column is not None:
            said = labels_in(contents.columns[self.label_column], classes)
            self.labels = {each: cell for each, cell in zip(self._ids, said, strict=True) if cell}
        declared = contents.class_names.get(self.label_column or "")
        self.classes = declared or in_order(set(self.labels.values()))
        self.guessed: list[str] = []
        self._forms = {name: each.form for name, each in readings.items()}
        self.settings: dict[str, Any] = roles._replace(forms=self._forms).settings(contents)
        self.settings["encoding"] = encoding
        for name, each in readings.items():
            if strays := [shortened(value, 40) for value in each.strays]:
                self.notes.append(
                    f"In {name!r}, these are no {each.form.kind}s and count as gaps: "
                    f"{brief(strays)}."
                )
        others = [each for name, each in contents.columns.items() if name not in self.cells]
        self._others = Contents({each.name: Column(each.name, each.written) for each in others})
        self._names = {name: name for name in contents.columns} | contents.renamed
        by_name = sorted(self.cells, key=plain)
        self.keyed = {name: readings[name].keyed() for name in by_name}
        self._key_start = "\0".join(["row", *map(plain, by_name * (len(by_name) > 1)), ""])

    @property
    def ids(self) -> Sequence[SampleId]:
        return self._ids

    def __contains__(self, sample: SampleId) -> bool:
        return bool(self._present([sample]))

    def rows(self, ids: Iterable[SampleId]) -> list[int]:
        """Where these samples are in `cells`."""
        ids = list(ids)
        found = self._present(ids)
        if unknown := [each for each in ids if each not in found]:
            raise ValueError(f"The table has no sample {brief(unknown)}.")
        return [found[each] for each in ids]

    def preview(self, sample: SampleId) -> dict[str, str]:
        (row,) = self.rows([sample])
        return {
            name: cells[row].replace("T", " ") if self.kinds[name] == "date" else cells[row]
            for name, cells in self.cells.items()
        }

    def keys(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        rows = self._present(ids)
        cells = zip(
            *(map(each.__getitem__, rows.values()) for each in self.keyed.values()), strict=True
        )
        return {each: key for each, key in zip(rows, map(self._key, cells), strict=True) if key}

    def key_of(self, fields: Sequence[str]) -> str | None:
        """The key of a row with these cells, in the order of `kinds`, as any file writes them."""
        written = dict(zip(self.cells, fields, strict=True))
        try:
            return self._key([_spelt(written[name], self._forms[name]) for name in self.keyed])
        except BadFile:
            return None

    def marks(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        rows = {
            each: row
            for each, row in self._present(ids).items()
            if any(cells[row] for cells in self.keyed.values())
        }
        return dict(zip(rows, marks_of(self.keyed, self.kinds, list(rows.values())), strict=True))

    def lookalikes(self, lost: Sequence[Sighting], among: int) -> dict[Sighting, SampleId]:
        def key_at(row: int) -> str | None:
            return self._key([cells[row] for cells in self.keyed.values()])

        places = self._present(each.id for each in lost)
        search = Search(
            self._names,
            self._cells_of,
            lambda each: places.get(each.id),
            key_at,
            stable_ids=self.id_column is not None,
        )
        rows = search.rows(lost, self.cells, most_are_lost=2 * len(lost) > among)
        # Of rows that now look the same, one keeps its place. To merge them could not be undone.
        firsts = {key_at(row): each for each, row in reversed(rows.items())}
        return {each: self._ids[rows[each]] for key, each in firsts.items() if key}

    def notices(self) -> list[str]:
        return self.notes

    @property
    def layout(self) -> dict[str, Any]:
        """What `open_like` needs. It holds none of the cells."""
        names = ("id_column", "label_column", "forms", "encoding")
        return {name: self.settings[name] for name in names}

    @cached_property
    def _positions(self) -> dict[SampleId, int]:
        return {each: row for row, each in enumerate(self._ids)}

    def _present(self, ids: Iterable[SampleId]) -> dict[SampleId, int]:
        if self.id_column is not None:
            return {each: self._positions[each] for each in ids if each in self._positions}
        size = len(self._ids)
        return {n: int(n) for n in ids if isinstance(n, int | Integral) and 0 <= int(n) < size}

    def _key(self, cells: Sequence[str]) -> str | None:
        if not any(cells):
            return None
        return content_key(essence(self._key_start + "\0".join(cells)))

    def _cells_of(self, name: str) -> tuple[Kind, list[str]]:
        if name in self.keyed:
            return self.kinds[name], self.keyed[name]
        try:
            return (reading := self._others.read(name)).form.kind, reading.keyed()
        except BadFile:
            return "text", ["" if c in NO_TEXT else c for c in self._others.columns[name].written]


@lru_cache(4096)
def _spelt(cell: str, form: Form) -> str:
    return Column("", [tidy(cell)]).read(form, lambda _: "").keyed()[0]
