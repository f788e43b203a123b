"""Knowing a row again after columns were added, dropped, renamed or chosen otherwise.

A mark has a digest of the name and of the value for each column that was learned from. It also
outlasts a spreadsheet, which drops seconds and digits when it saves a file.
"""

import hashlib
from base64 import urlsafe_b64encode
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache

from al_lightning.core.catalog import Sighting
from al_lightning.inputs.tables.columns import Kind, essence
from al_lightning.inputs.tables.names import plain

_NAME, _VALUE = 4, 8
_PAIR = _NAME + _VALUE


def digest(value: str) -> str:
    return urlsafe_b64encode(hashlib.blake2s(essence(value), digest_size=6).digest()).decode()


def _rough_digest(kind: Kind, cell: str) -> str:
    if kind == "date":
        cell = cell[: len("2024-12-31T23:59")].removesuffix("T00:00")
    elif kind == "number" and ("." in cell or len(cell) > 11):
        cell = f"{float(cell):.5g}"
    return digest(cell)


def marks_of(
    cells: Mapping[str, list[str]], kinds: Mapping[str, Kind], rows: Sequence[int]
) -> list[str]:
    pairs = []
    for name in sorted(cells, key=plain):
        values, start = [cells[name][row] for row in rows], _name_digest(name)
        pairs.append(
            map({v: start + _rough_digest(kinds[name], v) for v in set(values)}.__getitem__, values)
        )
    return list(map("".join, zip(*pairs, strict=True)))


class Search:
    """Looks for rows by the columns that they were known by.

    Args:
        names: the present name of each column, by that name and by any former one.
        read: gives a column's kind and cells.
        row_of: gives the row that has an id now, if any.
        key_of: gives a row's present key.
        stable_ids: whether ids stay with their rows, as positions do not.
    """

    def __init__(
        self,
        names: Mapping[str, str],
        read: Callable[[str], tuple[Kind, list[str]]],
        row_of: Callable[[Sighting], int | None],
        key_of: Callable[[int], str | None],
        stable_ids: bool,
    ) -> None:
        self._names = {_name_digest(known_as): name for known_as, name in names.items()}
        self._row_of, self._key_of, self._stable_ids = row_of, key_of, stable_ids

        @cache
        def digests(name: str) -> list[str]:
            kind, cells = read(name)
            return list(map({c: _rough_digest(kind, c) for c in set(cells)}.__getitem__, cells))

        self._digests = digests

    def rows(
        self, lost: Iterable[Sighting], learned: Collection[str], most_are_lost: bool
    ) -> dict[Sighting, int]:
        groups: dict[tuple[str, ...], dict[Sighting, list[str]]] = defaultdict(dict)
        for each in lost:
            mark = each.mark or ""
            pairs = [mark[at : at + _PAIR] for at in range(0, len(mark), _PAIR)]
            groups[tuple(pair[:_NAME] for pair in pairs)][each] = [pair[_NAME:] for pair in pairs]
        found: dict[Sighting, int] = {}
        for names, group in groups.items():
            same_columns = names == tuple(map(_name_digest, sorted(learned, key=plain)))
            if same_columns and not (most_are_lost or self._stable_ids):
                continue  # these few were removed or edited, and a row much like one is another
            rows = self._find(names, group, self._names.values())
            if same_columns and not most_are_lost:
                rows = {each: row for each, row in rows.items() if row == self._row_of(each)}
            elif not same_columns and len(rows) < len(group):
                # A column may have been left out just because its values change.
                rows = self._find(names, group, learned) | rows
            # Columns that no longer tell the samples apart would merge their labels for good.
            if 2 * len(set(map(self._key_of, rows.values()))) > len({each.key for each in rows}):
                found |= rows
        return found

    def _find(
        self, names: Sequence[str], lost: dict[Sighting, list[str]], compared: Collection[str]
    ) -> dict[Sighting, int]:
        taken = set(map(self._names.get, names))
        spare = [name for name in self._names.values() if name not in taken]
        shared: dict[int, list[str]] = {}
        for number, short in enumerate(names):
            values = {each: digests[number] for each, digests in lost.items()}
            name = self._names.get(short) or self._renamed(values, spare)
            if name and name in compared:
                shared[number] = self._digests(name)
        if not shared:
            return {}
        wanted = {each: tuple(digests[n] for n in shared) for each, digests in lost.items()}
        alike: dict[tuple[str, ...], list[int]] = {values: [] for values in wanted.values()}
        for row, now in enumerate(zip(*shared.values(), strict=True)):
            if now in alike:
                alike[now].append(row)
        found = {}
        for each, then in wanted.items():
            at = self._row_of(each)
            if at is not None and then == tuple(column[at] for column in shared.values()):
                found[each] = at
        if len(shared) < len(names):
            # A row that agrees in what is left may have differed in what is gone.
            telling = 2 * len(alike) > len({each.key for each in lost})
            if not telling:
                return {}
            if self._stable_ids or len(found) >= 0.9 * len(lost):
                return found
        for each, then in wanted.items():
            rows = alike[then]
            if each not in found and rows and (len(rows) == 1 or len(shared) == len(names)):
                first = self._key_of(rows[0])
                if all(self._key_of(row) == first for row in rows):
                    found[each] = rows[0]
        return found

    def _renamed(self, values: dict[Sighting, str], spare: list[str]) -> str | None:
        """The column that has these values at their ids, or anywhere if they are all different."""
        rows = {each: row for each in values if (row := self._row_of(each)) is not None}
        distinct = set(values.values())
        for name in spare:
            column = self._digests(name)
            in_place = sum(column[row] == values[each] for each, row in rows.items())
            anywhere = len(distinct.intersection(column)) if len(distinct) > 2 else 0
            if max(in_place, anywhere) >= 0.8 * len(values):
                return name
        return None


def _name_digest(name: str) -> str:
    return digest(plain(name))[:_NAME]
