"""Opening an image file of any format, within limits, and what its header says."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from al_lightning.core.files import MOST_IMAGE_BYTES, check_size
from al_lightning.inputs.deep_pixels import is_deep
from al_lightning.inputs.dicom import Dicom
from al_lightning.inputs.formats import DICOM_SUFFIXES, format_of

MOST_PIXELS = 80_000_000
_MOST_EXIF_BYTES = 70_000

# Pillow knows these but has no decoder, or would start Ghostscript; IPTC can wrap any of them.
_REFUSED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = {_TURNS[tag] for tag in (5, 6, 7, 8)}

Turn = Image.Transpose | None


class Header(NamedTuple):
    size: tuple[int, int]
    """The (width, height) when upright."""
    turn: Turn
    """What makes the stored pixels upright."""
    deep: bool


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """At its main frame, and not yet decoded if the format allows that."""
    file = _open(path)
    with file.image() if isinstance(file, Dicom) else file as image:
        yield image


def header_of(path: Path) -> Header:
    if isinstance(file := _open(path), Dicom):
        return Header(file.size, None, file.deep)
    with file:
        deep = is_deep(file)
        # A PNG's own method decodes the pixels, in case the tag comes after them.
        in_header = file.format == "PNG" and not _ends_with_exif(path)
        turn = turn_of(Image.Image.getexif(file) if in_header else file.getexif())
        size = file.size if file.format == "TIFF" else turned_size(file.size, turn)
        return Header(size, turn, deep)


def turn_of(exif: Image.Exif) -> Turn:
    """Pillow turns a TIFF as it decodes it, and then drops the tag."""
    return _TURNS.get(exif.get(ExifTags.Base.Orientation, 1))


def turned_size(size: tuple[int, int], turn: Turn) -> tuple[int, int]:
    return size[::-1] if turn in _QUARTER_TURNS else size


def _ends_with_exif(png: Path) -> bool:
    with png.open("rb") as file:
        file.seek(max(png.stat().st_size - _MOST_EXIF_BYTES, 0))
        end = file.read()
    return b"eXIf" in end or b"Raw profile type exif" in end


def _open(path: Path) -> Image.Image | Dicom:
    check_size(path, MOST_IMAGE_BYTES)
    suffix, found = path.suffix.lower(), format_of(path)
    file: Image.Image | Dicom
    if found == "DICOM" and suffix in (".tif", ".tiff"):  # a file can be both
        file = Image.open(path)
    elif found == "DICOM" or (found is None and suffix in DICOM_SUFFIXES):
        file = Dicom(path)
    elif found == "HEIF":
        # The same reader twice. We depend on the build without the GPL encoder.
        heif = import_module("pillow_heif" if find_spec("pillow_heif") else "pi_heif")
        file = heif.HeifImageFile(path)
    else:
        file = Image.open(path)
    if file.size[0] * file.size[1] > MOST_PIXELS:
        fault = f"the image is over the limit of {MOST_PIXELS:,} pixels"
    elif (kind := getattr(file, "format", None)) in _REFUSED:
        fault = f"{kind} files are not read"
    else:
        return file
    if isinstance(file, Image.Image):
        file.close()
    raise ValueError(fault)
