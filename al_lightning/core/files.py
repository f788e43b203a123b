"""Identifying and safely writing files. Nothing here imports torch."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

MOST_IMAGE_BYTES = 500_000_000


def content_digest(path: Path, most: int | None = MOST_IMAGE_BYTES) -> str:
    """The same for every copy of a file, whatever its name."""
    if most is not None:
        check_size(path, most)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def check_size(path: Path, most: int) -> None:
    if path.stat().st_size > most:
        raise ValueError(f"{path} is over the limit of {most:,} bytes.")


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """After a crash or a full disk, the file is either the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | str) -> None:
    with whole_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
