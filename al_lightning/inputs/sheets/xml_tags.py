"""The tags of an XML file, one by one and with no tree in memory."""

from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.parsers import expat

from al_lightning.inputs.sheets.faults import BadFile, OverLimit, shortened
from al_lightning.inputs.sheets.limits import MOST_RECORD_CHARACTERS, MOST_XML_DEPTH

_CHUNK = 1 << 18


class Tag(NamedTuple):
    depth: int
    """The root's is 0."""
    name: str
    attributes: dict[str, str]


def tags_in(file: IO[bytes], form: str) -> Iterator[Tag]:
    """`form` is what the file should be, for messages."""
    tags: list[Tag] = []
    depth = bytes_without_tag = 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        tags.append(Tag(depth, name, attributes))
        depth += 1
        if depth > MOST_XML_DEPTH:
            raise OverLimit(MOST_XML_DEPTH, "levels of tags")

    def end(_name: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse_doctype(*_: object) -> None:
        # Only there can entities be declared, which expand without bound or read other files.
        raise expat.ExpatError("it has a DOCTYPE, which could declare entities")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.StartDoctypeDeclHandler = refuse_doctype
    chunk = None
    while chunk != b"":
        chunk = file.read(_CHUNK)
        try:
            parser.Parse(chunk, not chunk)
        except BadFile:
            raise
        except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: its encoding
            raise BadFile(f"cannot be read as {form}: {shortened(error)}") from None
        bytes_without_tag = 0 if tags else bytes_without_tag + len(chunk)
        if bytes_without_tag > MOST_RECORD_CHARACTERS:
            raise OverLimit(MOST_RECORD_CHARACTERS, "characters in a tag")
        yield from tags
        tags.clear()
