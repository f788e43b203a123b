"""CVAT for images 1.1: an XML file, bare or in its zip, in which a class is an image's `tag`."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from al_lightning.inputs.sheets.archives import check_unpacked_size, open_archive
from al_lightning.inputs.sheets.faults import BadFile
from al_lightning.inputs.sheets.xml_tags import tags_in
from al_lightning.labels.files.rows import LabelFile, Row, outcome_of

_FORM = "an export of CVAT for images 1.1"
_NAME_IN_ZIP = "annotations.xml"


def read_cvat(path: Path) -> LabelFile:
    notes: list[str] = []
    read = _rows_of_zip if path.suffix.lower() == ".zip" else _rows_of_xml
    return LabelFile("CVAT", read(path, notes), notes)


def _rows_of_xml(path: Path, notes: list[str]) -> Iterator[Row]:
    with path.open("rb") as file:
        yield from _rows(file, notes)


def _rows_of_zip(path: Path, notes: list[str]) -> Iterator[Row]:
    with open_archive(path, f"a zip with {_FORM}") as archive:
        check_unpacked_size(archive)
        names = [name for name in archive.namelist() if PurePosixPath(name).name == _NAME_IN_ZIP]
        if len(names) != 1:
            raise BadFile(
                f"is not {_FORM}, which holds one {_NAME_IN_ZIP}. "
                "Unpack it and import the sheet or the folder in it"
            )
        with archive.open(names[0]) as file:
            yield from _rows(file, notes)


def _rows(file: IO[bytes], notes: list[str]) -> Iterator[Row]:
    for number, (name, classes) in enumerate(_images(file, notes), 1):
        choices, outcome = outcome_of(tuple(classes), "untouched")
        yield Row(f"image {number}", name, choices, outcome)


def _images(file: IO[bytes], notes: list[str]) -> Iterator[tuple[str, dict[str, None]]]:
    """Each image's name and classes. Its `id` is only a frame number."""
    image: tuple[str, dict[str, None]] | None = None
    shapes = 0
    for depth, tag, attributes in tags_in(file, _FORM):
        if (depth == 0 and tag != "annotations") or (depth == 1 and tag == "track"):
            raise BadFile(f"is not {_FORM}, which lists images under <annotations>")
        if depth == 1:
            if image:
                yield image
            image = (attributes.get("name", ""), {}) if tag == "image" else None
        elif depth == 2 and image and tag == "tag":
            image[1][attributes.get("label", "")] = None
        elif depth == 2 and image:
            shapes += 1
    if image:
        yield image
    if shapes:
        notes.append(f"Only tags are labels. Boxes and other shapes were left out: {shapes:,}.")
