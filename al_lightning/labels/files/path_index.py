"""Looking up paths by the parts of them that survive retyping and spreadsheets."""

import re
from collections.abc import Callable, Iterable

from al_lightning.core.text import loosen

WHOLE = 0
"""The depth at which a path's ending is all of it."""

# A list, since `scan.v2` and `john.doe` have no extension.
_EXTENSIONS = r"\.(?:avif|bmp|dcm|gif|hei[cf]|jfif|jpe?g|npy|p[bgnp]m|png|tiff?|txt|webp)"
_EXTENSION = re.compile(rf"{_EXTENSIONS}$", re.IGNORECASE)
_ALL_EXTENSIONS = re.compile(rf"(?:{_EXTENSIONS}){{1,3}}$")
_NUMBER = re.compile(r"(?P<digits>[0-9]+)(?:\.0+)?")


class PathIndex:
    """Paths by a key. Most keys have one path, which is kept without a list around it."""

    def __init__(self, paths: Iterable[str], key: Callable[[str], str]) -> None:
        self._key = key
        self._first: dict[str, str] = {}
        self._others: dict[str, list[str]] = {}
        for path in paths:
            if self._first.setdefault(its_key := key(path), path) is not path:
                self._others.setdefault(its_key, []).append(path)

    def __getitem__(self, path: str) -> list[str]:
        key = self._key(path)
        return [self._first[key], *self._others.get(key, ())] if key in self._first else []


def ending(path: str, depth: int) -> str:
    return "/".join(path.split("/")[-depth:]) if depth else path


def family(path: str) -> str:
    """The same for paths that differ only in case, Unicode form, extension or leading zeros."""
    stem = _ALL_EXTENSIONS.sub("", loosen(path))
    number = _NUMBER.fullmatch(stem)
    return number["digits"].lstrip("0") if number else stem


def with_same_name(given: str, paths: list[str], depth: int) -> list[str]:
    """The paths that end most nearly as given: exactly, loosely, or but for their extension."""
    for cut in (str, _without_extension):
        for form in (str, loosen):
            wanted = form(given)
            if found := [path for path in paths if form(cut(ending(path, depth))) == wanted]:
                return found
    return []


def with_same_number(given: str, paths: list[str]) -> list[str]:
    """A spreadsheet turns 007 into 7 or 7.0, but never 7 into 007."""
    number = _NUMBER.fullmatch(given)
    return paths if number and (number["digits"] == "0" or given[0] != "0") else []


def _without_extension(path: str) -> str:
    return _EXTENSION.sub("", path)
