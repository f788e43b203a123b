"""The items of a JSON list, one by one. Parsed whole, a large export takes gigabytes."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from al_lightning.inputs.sheets.faults import BadFile, OverLimit, shortened
from al_lightning.inputs.sheets.limits import MOST_RECORD_CHARACTERS

_SPACE = re.compile(r"[ \t\r\n]*")
_decode = json.JSONDecoder().raw_decode


def items_in(file: TextIO) -> Iterator[Any]:
    """Raises a TypeError for JSON that is no list."""
    window = _Window(file)
    if not window.take("["):
        if not window.take("{"):
            window.value()
        raise TypeError("not a list")
    if not window.take("]"):
        yield window.value()
        while window.take(","):
            yield window.value()
        if not window.take("]"):
            raise window.invalid("Expecting ',' or ']'")
    if not window.at_end():
        raise window.invalid("Extra data")


class _Window:
    """The part of the file that is being parsed, with room ahead for the longest item."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at, self._lines_before = file, "", 0, 0
        self._more_to_read = True

    def take(self, mark: str) -> bool:
        found = not self.at_end() and self._text[self._at] == mark
        self._at += found
        return found

    def value(self) -> Any:
        self.at_end()
        try:
            value, end = _decode(self._text, self._at)
        except json.JSONDecodeError as error:
            cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 20
            if cut_off and self._more_to_read:
                raise OverLimit(MOST_RECORD_CHARACTERS, "characters in a record") from None
            self._at = error.pos
            raise self.invalid(error.msg.removesuffix(" at")) from None
        except ValueError as error:  # a number with thousands of digits
            raise self.invalid(shortened(error, 60)) from None
        self._at = end
        return value

    def at_end(self) -> bool:
        """Moves past any spaces."""
        while True:
            self._at = space.end() if (space := _SPACE.match(self._text, self._at)) else self._at
            if not self._more_to_read or len(self._text) - self._at >= MOST_RECORD_CHARACTERS:
                return self._at == len(self._text)
            ahead = self._file.read(MOST_RECORD_CHARACTERS // 4)
            self._more_to_read = bool(ahead)
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + ahead, 0

    def invalid(self, reason: str) -> BadFile:
        line = self._lines_before + self._text.count("\n", 0, self._at) + 1
        return BadFile(f"is not valid JSON: {reason} at line {line}")
