"""From bytes to text."""

import codecs
from pathlib import Path
from typing import NamedTuple, TextIO

from al_lightning.inputs.sheets.faults import BadFile, shortened

# What spreadsheets save in. Each further candidate costs the others accuracy on short files.
_CANDIDATES = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "gb18030", "shift_jis_2004")
# Excel's Shift-JIS is Microsoft's variant, but as a candidate that one also fits Spanish words.
_READ_AS = {"utf-8": "utf-8-sig", "shift_jis_2004": "cp932"}
_SHOWN_AS = {"cp1252": "Windows-1252", "gb18030": "GBK", "cp932": "Shift-JIS"}
# Bytes below "@" are digits and punctuation in all of these.
_WORD_BREAKS = bytes.maketrans(bytes(range(64)), b" " * 64)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)
_ENOUGH_WORDS = 2_000
_CHUNK = 1 << 18


class TextFile(NamedTuple):
    path: Path
    codec: str

    def open(self) -> TextIO:
        # A stray byte in a comment does no harm, and one in a name leaves that name unknown.
        return self.path.open(encoding=self.codec, errors="replace", newline="")

    @property
    def unusual_encoding(self) -> str:
        unicode = self.codec.startswith(("utf-8", "utf-16"))
        return "" if unicode else _SHOWN_AS.get(self.codec, self.codec)


def as_text(path: Path, encoding: str | None) -> TextFile:
    codec = encoding or _likeliest_encoding(path)
    try:
        "a".encode(codec)
    except (LookupError, UnicodeError):
        raise BadFile(f"cannot be read as {shortened(codec)!r}, which is no encoding") from None
    name = codecs.lookup(codec).name
    return TextFile(path, _READ_AS.get(name, name))


def _likeliest_encoding(path: Path) -> str:
    if not (excerpt := _excerpt(path)):
        return "utf-8"
    import chardet

    found = chardet.detect(excerpt, include_encodings=_CANDIDATES, compat_names=False)
    return found["encoding"] or "utf-8"


def _excerpt(path: Path) -> bytes:
    """Each word beyond ASCII, once. A sheet's ids and repeats would drown its little language."""
    words: dict[bytes, None] = {}
    with path.open("rb") as file:
        if (start := file.read(4)).startswith(_BYTE_ORDER_MARKS):
            return start
        unfinished = start.translate(_WORD_BREAKS)
        while len(words) < _ENOUGH_WORDS and (
            chunk := file.read(_CHUNK) or b" " * bool(unfinished)
        ):
            text = unfinished[-_CHUNK:] + chunk.translate(_WORD_BREAKS)
            finished, _, unfinished = text.rpartition(b" ")
            if not finished.isascii():
                words.update((word, None) for word in finished.split() if not word.isascii())
    # With no plain words at all, a few Western ones such as "Äpfel don’t" pass for Shift-JIS.
    return b" ".join([b"sample label", *words, b""]) if words else b""
