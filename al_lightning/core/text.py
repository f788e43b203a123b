"""Names as people type them, and lists of them in messages."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

SKIP = "(skip)"
"""What people write for a sample that cannot be labeled."""


def brief(items: Sequence[object], most: int = 10) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


@lru_cache(1024)
def loosen(name: str) -> str:
    """The same for names that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class Names:
    """Finds a name exactly, or else loosely where only one name fits."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for number, name in enumerate(names):
            self._exact.setdefault(name, []).append(number)
            self._loose.setdefault(loosen(name), []).append(number)

    def candidates(self, name: str) -> list[int]:
        return self._exact.get(name) or self._loose.get(loosen(name), [])

    def number(self, name: str) -> int | None:
        found = self.candidates(name)
        return found[0] if len(found) == 1 else None


def as_meant(label: Any, classes: Sequence[str]) -> Any:
    """A truth value stands for the class of that name if there is one, and not for 0 or 1."""
    is_truth = isinstance(label, bool) or "bool" in str(getattr(label, "dtype", ""))
    if is_truth and not getattr(label, "ndim", 0):
        found = Names(classes).number(str(bool(label)))
        return label if found is None else classes[found]
    return label


def check_class_number(number: int, classes: Sequence[str]) -> None:
    """Refuse a number that counts to no class, or that is also the name of another one."""
    if not 0 <= number < len(classes):
        as_text = f", or write the name as text, '{number}'" * (str(number) in classes)
        raise ValueError(
            f"unknown class {number}; the classes are 0 to {len(classes) - 1}{as_text}"
        )
    if str(number) in classes and classes[number] != str(number):
        raise ValueError(
            f"{number} could be the class named '{number}', or number {number}, which is "
            f"{classes[number]!r}; give class names as text"
        )
