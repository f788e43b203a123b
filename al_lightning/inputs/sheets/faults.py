"""What is wrong with a file. The readers say what, and `naming` adds which file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class BadFile(ValueError):
    """Worded to follow the file's name: "has no header row"."""

    def about(self, path: Path | str) -> str:
        return f"{path} {self}."


class BadPart(BadFile):
    """Worded as a sentence of its own: "row 2 has more cells than the header"."""

    def about(self, path: Path | str) -> str:
        return f"{path}: {self}."


class OverLimit(BadFile):
    def __init__(self, most: int, of_what: str) -> None:
        super().__init__(f"is over the limit of {most:,} {of_what}")


def shortened(text: object, most: int = 200) -> str:
    """Something from a file, fit for a message of one line."""
    whole = str(text)
    return " ".join(whole[:most].splitlines()) + "…" * (len(whole) > most)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except BadFile as fault:
        raise ValueError(fault.about(path)) from None
    except UnicodeError as error:  # UTF-16 insists on its byte-order mark
        raise ValueError(f"{path} cannot be read in this encoding: {shortened(error)}.") from None
    except MemoryError:
        raise ValueError(f"{path} needs more memory than there is. Split it up.") from None
