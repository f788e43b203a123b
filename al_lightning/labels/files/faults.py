"""What is wrong with a file. The readers say what, and `read_labels` adds which file."""

from pathlib import Path


class BadFile(ValueError):
    """Worded to follow the file's name: "has no header row"."""

    def about(self, path: Path) -> str:
        return f"{path} {self}."


class BadPart(BadFile):
    """Worded as a sentence of its own: "row 2 has more cells than the header"."""

    def about(self, path: Path) -> str:
        return f"{path}: {self}."


class OverLimit(BadFile):
    def __init__(self, most: int, of_what: str) -> None:
        super().__init__(f"is over the limit of {most:,} {of_what}")


def shortened(text: object, most: int = 200) -> str:
    """Something from a file, fit for a message of one line."""
    whole = str(text)
    return " ".join(whole[:most].splitlines()) + "…" * (len(whole) > most)
