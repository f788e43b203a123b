"""A project's classes. Answers hold their ids, so names can change and old sheets still import."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from sqlite3 import Connection
from typing import Any, Self

from al_lightning.core.text import Names, brief, check_class_number, loosen
from al_lightning.labels.files import SKIP
from al_lightning.labels.schema import pack


@dataclass
class _Class:
    name: str
    former_names: list[str] = field(default_factory=list)
    merged_into: int | None = None
    retired: bool = False


class Classes:
    """A class's id is its place among all that there have ever been."""

    def __init__(self, classes: Iterable[_Class] = ()) -> None:
        self._all = list(classes)
        self._index()

    @classmethod
    def load(cls, db: Connection) -> Self:
        rows = db.execute("SELECT * FROM classes ORDER BY id")
        return cls(_Class(n, json.loads(f), into, bool(out)) for _, n, f, into, out in rows)

    def save(self, db: Connection) -> None:
        rows = [
            (number, each.name, json.dumps(each.former_names), each.merged_into, each.retired)
            for number, each in enumerate(self._all)
        ]
        db.executemany("REPLACE INTO classes VALUES (?, ?, ?, ?, ?)", rows)

    def __len__(self) -> int:
        return len(self._all)

    @property
    def in_use(self) -> list[int]:
        """The ids of those that are neither merged into another nor retired."""
        return [n for n, c in enumerate(self._all) if c.merged_into is None and not c.retired]

    @property
    def names(self) -> list[str]:
        return [self._all[number].name for number in self.in_use]

    def name(self, number: int) -> str:
        return self._all[number].name

    def find(self, name: str) -> int | None:
        """The class that has or had this name."""
        found = {self._owners[each] for each in self._names.candidates(name)}
        return found.pop() if len(found) == 1 else None

    def named(self, name: str) -> int:
        if (number := self.find(name)) is None:
            raise ValueError(self.unknown(name))
        return number

    def unknown(self, name: str) -> str:
        """What to say of a name that is no class."""
        name = name[:200]
        close = get_close_matches(name, self.names, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"the classes are {brief(self.names)}."
        return f"unknown class {name!r}; {hint}"

    def stored(self, label: Any) -> Any:
        """A class's id, from its name or its number among those in use; or a packed array."""
        label = pack(
            int(label) if self._all and isinstance(label, float) and label.is_integer() else label
        )
        if not self._all or not isinstance(label, int | str):
            return label
        if isinstance(label, str):
            return self.named(label)
        check_class_number(label, self.names)
        return self.in_use[label]

    def current(self, label: Any) -> Any:
        """A stored label after all merges."""
        if isinstance(label, str):  # it was stored before the ledger had classes
            label = label if (number := self.find(label)) is None else number
        while self._is_id(label) and self._all[label].merged_into is not None:
            label = self._all[label].merged_into
        return label

    def is_retired(self, label: Any) -> bool:
        return self._is_id(label) and self._all[label].retired

    def offered(self, number: int) -> str | None:
        """The name to suggest for a class, after all merges. None if it is retired."""
        return None if self.is_retired(now := self.current(number)) else self.name(now)

    def shown(self, label: Any) -> Any:
        """A stored label with an id replaced by the name, unless two classes share that."""
        return self._shown[label] if self._is_id(label) else label

    def other_names(self) -> dict[str, list[str]]:
        """For each class, its former names and then those of the classes merged into it."""
        names = {each.name: [*reversed(each.former_names)] for each in self._all}
        for number, each in enumerate(self._all):
            if each.merged_into is not None:
                names[self.name(self.current(number))] += [each.name, *each.former_names]
        return names

    def described(self) -> list[tuple[str, str]]:
        """Each class's name, and what has become of it if it is not in use."""
        return [
            (
                c.name,
                "retired" * c.retired
                if c.merged_into is None
                else f"merged into {self.name(self.current(n))}",
            )
            for n, c in enumerate(self._all)
        ]

    def add(self, names: Iterable[str]) -> list[str]:
        """Append those that are new, so that no class changes its number, and return them."""
        new = {loosen(n): n.strip() for n in names if n.strip() and not self._names.candidates(n)}
        if SKIP in new:
            raise ValueError(f"{SKIP} cannot be a class, as it marks a skipped sample.")
        self._append(new.values())
        return [*new.values()]

    def adopt(self, names: Sequence[str]) -> list[int]:
        """The ids of a network's classes, which may share names or differ only in letter case."""
        ids = [
            n if n < len(self) and self._all[n].name == name else self.find(name)
            for n, name in enumerate(names)
        ]
        new = iter(range(len(self), len(self) + len(names)))
        self._append(name for name, number in zip(names, ids, strict=True) if number is None)
        return [next(new) if number is None else number for number in ids]

    def rename(self, old: str, new: str) -> None:
        number, new = self.named(old), new.strip()
        if not new or loosen(new) == SKIP:
            raise ValueError(f"{new!r} cannot be the name of a class.")
        if others := {self._owners[each] for each in self._names.candidates(new)} - {number}:
            raise ValueError(
                f"Sheets already use {new!r} for the class {self.name(others.pop())!r}. Merge the "
                "two, or choose another name."
            )
        renamed = self._all[number]
        renamed.former_names, renamed.name = [*renamed.former_names, renamed.name], new
        self._index()

    def merge(self, name: str, into: str) -> None:
        number, target = self.named(name), self.current(self.named(into))
        if target == self.current(number):
            raise ValueError(f"{name!r} and {into!r} are one class already.")
        if self._all[target].retired:
            raise ValueError(f"The class {into!r} is retired. Restore it first.")
        self._all[number].merged_into, self._all[number].retired = target, False

    def retire(self, name: str) -> None:
        number = self.named(name)
        if (target := self.current(number)) != number:
            raise ValueError(f"The class {name!r} is now part of {self.name(target)!r}.")
        self._all[number].retired = True

    def restore(self, name: str) -> None:
        restored = self._all[self.named(name)]
        restored.merged_into, restored.retired = None, False

    def _is_id(self, label: Any) -> bool:
        return isinstance(label, int) and 0 <= label < len(self._all)

    def _append(self, names: Iterable[str]) -> None:
        self._all += map(_Class, names)
        self._index()

    def _index(self) -> None:
        every = [(n, name) for n, c in enumerate(self._all) for name in (c.name, *c.former_names)]
        self._owners, self._names = [n for n, _ in every], Names(name for _, name in every)
        self._shown = [c.name if self.find(c.name) == n else n for n, c in enumerate(self._all)]
