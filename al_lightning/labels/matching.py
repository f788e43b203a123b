"""From the rows of a label file to the samples that they mean. It never guesses between two."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple, TypeVar

from al_lightning.core.catalog import Catalog, SampleId, is_place_key
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.tables import Table
from al_lightning.labels import samples
from al_lightning.labels.database import Database
from al_lightning.labels.files import (
    OwnColumns,
    PlainIds,
    Row,
    SampleNames,
    SeveralFit,
    position_in,
    spellings,
)
from al_lightning.labels.requests import asked_in, read_requests, was_asked_as
from al_lightning.labels.samples import Sample
from al_lightning.labels.sheet_memory import SheetFile

T = TypeVar("T")

SAY_WHICH = (
    "Answer in the request's own sheet or page, or in an export, which say which sample they mean. "
    "If the names mean the samples as they are now, import with --current-names."
)


class Unreadable(ValueError):
    """A file in a class folder that is no image, or a table's row with nothing in it."""


class Match(NamedTuple):
    name: SampleId
    key: str
    predecessors: tuple[Sample, ...] = ()
    """Other samples that were answered under this name, which the row might be about instead."""
    continued: bool = False
    """Whether this very sheet has spoken of one of those, and that is still in the pool."""


def name_matcher(
    ledger: Database, catalog: Catalog, present_only: bool = False
) -> Callable[[str], SampleId]:
    """From an id as people write it to the one, present or former, that it fits."""
    if isinstance(ids := catalog.ids, range):
        return partial(position_in, size=len(ids))
    with ledger.transaction() as db:
        former = [] if present_only else [name for (name,) in db.execute("SELECT name FROM names")]
    folder = catalog.folder or Path(ledger.settings().get("images") or "")
    names: Callable[[str], SampleId]
    if (
        isinstance(catalog, Table)
        or ledger.settings().get("table")
        or not (folder.name or any(map(_is_path, ids)))
    ):
        names = PlainIds([*former, *ids])
    else:
        names = SampleNames(map(str, {*ids, *former}), folder.name)

    def match(given: str) -> SampleId:
        try:
            return names(given)
        except SeveralFit as several:
            present = catalog.keys(several.ids)
            with ledger.transaction() as db:
                earlier = samples.ever_named(db, set(several.ids) - present.keys())
            keys = {*present.values(), *(s.key for each in earlier.values() for s in each)}
            if len(keys) > 1:
                raise
            return next(iter(present or earlier))  # they are all names of one sample

    return match


def _is_path(sample: SampleId) -> bool:
    return isinstance(sample, str) and ("/" in sample or Path(sample).suffix[1:].isalpha())


class Matcher:
    """A name can outlive its sample, as files are renamed or replaced. So a row goes by its key,
    or else by its request, and only then by its name alone.

    Args:
        current_names: take each name for the sample that has it now.
    """

    def __init__(
        self, ledger: Database, catalog: Catalog, file: SheetFile, current_names: bool
    ) -> None:
        self.ledger, self.catalog, self.file = ledger, catalog, file
        self.current_names = current_names
        self._requests: dict[str, dict[SampleId, Sample]] = {}

    @property
    def own_columns(self) -> OwnColumns | None:
        if not isinstance(table := self.catalog, Table):
            return None
        return OwnColumns(table.id_column, table.label_column, list(table.kinds), table.left_out)

    def is_sample(self, text: str) -> bool:
        try:
            self._name(text)
        except ValueError:
            return False
        return True

    def __call__(self, rows: list[Row]) -> list[Match | ValueError]:
        if rows and rows[0].file is not None:
            return self._by_content([row.file for row in rows if row.file])
        names = [_attempt(self._name_in, row) for row in rows]
        usable = {name for name in names if not isinstance(name, ValueError)}
        self._present = self.catalog.keys(usable)
        with self.ledger.transaction() as db:
            self._ever_named = samples.ever_named(db, usable)
            self._keyed = _on_record(db, {row.key for row in rows if row.key})
            return [_attempt(self._match, db, *each) for each in zip(rows, names, strict=True)]

    @cached_property
    def _name(self) -> Callable[[str], SampleId]:
        return name_matcher(self.ledger, self.catalog, self.current_names)

    @cached_property
    def _places(self) -> dict[str, SampleId]:
        return self.catalog.places()

    def _name_in(self, row: Row) -> SampleId:
        if not (row.fields and isinstance(self.catalog, Table)):
            return self._name(row.sample)
        if not "".join(row.fields).strip():
            raise Unreadable
        for fields in (row.fields, [spellings(cell)[0] for cell in row.fields]):
            if (key := self.catalog.key_of(fields)) in self._places:
                return self._places[key]
        raise ValueError(f"no sample has the content of this row, which starts {row.sample!r}")

    def _match(self, db: Connection, row: Row, name: SampleId | ValueError) -> Match:
        keyed = None if self.current_names else self._keyed.get(row.key)
        if isinstance(name, ValueError):
            if keyed is None:
                raise name
            return Match(keyed.name, keyed.key)  # a spreadsheet may have mangled the name
        present, earlier = self._present.get(name), self._ever_named.get(name, [])
        if row.fields and present:
            return Match(name, present)
        if keyed is not None:
            if keyed.key not in (present, *(each.key for each in earlier)):
                raise ValueError(
                    f"the row names {name!r}, but its al_key is that of {keyed.name!r}. Sort whole "
                    "rows, or clear that cell"
                )
            return Match(name, keyed.key)
        if not self.current_names and row.key != present:
            if row.request and (asked := self._request(db, row.request).get(name)):
                return Match(name, asked.key)
            if row.key.startswith("k") and not is_place_key(present or "k"):
                if row.key not in self._places:
                    kind = "image" if self.catalog.folder else "sample"
                    raise ValueError(
                        f"the {kind} that was {name!r} for this file is not in the pool"
                    )
                return Match(self._places[row.key], row.key)
            if any(each.key != present for each in earlier):
                return self._among(db, name, present, earlier)
        if present is None:
            if isinstance(self.catalog, Table) and name in self.catalog:
                raise Unreadable
            place = "folder, or cannot be read" if self.catalog.folder else "pool"
            raise ValueError(f"{name!r} is no longer in the {place}")
        return Match(name, present)

    def _among(
        self, db: Connection, name: SampleId, present: str | None, earlier: list[Sample]
    ) -> Match:
        """For a name that has meant another sample than the one that has it now."""
        pending = [s.key for s in earlier if s.state == "open" and was_asked_as(db, s, name)]
        possible = pending or ([present] if present else [each.key for each in earlier])
        answered = tuple(s for s in earlier if s.state != "open" and s.key not in possible)
        continued = not pending and any(
            self.file.speaks_of(db, each.row) and each.key in self._places for each in answered
        )
        if len(possible) > 1:
            raise ValueError(f"{name!r} has named {len(possible)} different samples. {SAY_WHICH}")
        return Match(name, possible[0], answered, continued)

    def _request(self, db: Connection, text: str) -> dict[SampleId, Sample]:
        if text not in self._requests:
            found = read_requests(db, "id = ?1 OR CAST(number + 1 AS TEXT) = ?1", text)
            self._requests[text] = asked_in(db, found[0].number) if found else {}
        return self._requests[text]

    def _by_content(self, files: list[Path]) -> list[Match | ValueError]:
        """For images that were sorted into folders, as copies or in the pool's own folder."""
        pool = self.catalog.folder and self.catalog.folder.resolve()
        if pool is None:
            raise ValueError("Folders of images can be imported only if the pool is a folder too.")
        paths = [file.parent.resolve() / file.name for file in files]
        inside = {p: p.relative_to(pool).as_posix() for p in paths if p.is_relative_to(pool)}
        own = self.catalog.keys(inside.values())
        outside = [str(path) for path in paths if inside.get(path) not in own]
        copies = Folder(Path(), names=outside).keys(outside)
        with self.ledger.transaction() as db:
            recorded = _on_record(db, copies.values())

        def match(path: Path) -> Match:
            if path in inside and inside[path] in own:
                return Match(inside[path], own[inside[path]])
            if (key := copies.get(str(path))) is None:
                raise Unreadable
            if key not in recorded and key not in self._places:
                raise ValueError("no image in the pool has the same pixels")
            return Match(recorded[key].name if key in recorded else self._places[key], key)

        return [_attempt(match, path) for path in paths]


def _on_record(db: Connection, keys: Iterable[str]) -> dict[str, Sample]:
    keys = list(keys)
    found = {str(each.first_key): each for each in samples.having(db, "first_key", keys)}
    return found | {each.key: each for each in samples.having(db, "key", keys)}


def _attempt(work: Callable[..., T], *arguments: object) -> T | ValueError:
    try:
        return work(*arguments)
    except ValueError as error:
        return error.with_traceback(None)
