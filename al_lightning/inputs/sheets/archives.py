"""Zip files, which workbooks are too."""

import copy
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from al_lightning.inputs.sheets.faults import BadFile, OverLimit, shortened
from al_lightning.inputs.sheets.limits import MOST_BYTES

_WORKBOOK_STARTS = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError, KeyError)


@contextmanager
def open_archive(path: Path, form: str) -> Iterator[zipfile.ZipFile]:
    """`form` is what the file should be, for messages: "an xlsx workbook"."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except _DAMAGE as error:
        reason = shortened(error).rstrip(".") or "it ends early"
        raise BadFile(f"cannot be read as {form}: {reason}") from None


def check_unpacked_size(archive: zipfile.ZipFile) -> None:
    """Unpacks and counts, since the sizes that a zip states may be false."""
    total = 0
    for member in map(copy.copy, archive.infolist()):
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Python unpacks the others with no bound on a single step.
            raise zipfile.BadZipFile("it is compressed in an unusual way")
        member.file_size = 2 * MOST_BYTES  # or else reading stops at the stated size
        with archive.open(member) as file:
            while chunk := file.read(1 << 20):
                total += len(chunk)
                if total > MOST_BYTES:
                    raise OverLimit(MOST_BYTES, "bytes when unpacked")


def starts_as_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _WORKBOOK_STARTS
