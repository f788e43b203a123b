"""Telling image files from others, by name and by first bytes. Nothing here imports Pillow."""

import os
import re


def _suffixes(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


DICOM_SUFFIXES = _suffixes("dcm dicom ima")
MAYBE_DEEP_SUFFIXES = DICOM_SUFFIXES | _suffixes(
    "apng fit fits im j2c j2k jp2 jpc jpf jpx pfm pgm png pnm ppm tif tiff"
)
IMAGE_SUFFIXES = MAYBE_DEEP_SUFFIXES | _suffixes(
    "avif avifs blp bmp bw cur dcx dds dib flc fli ftc ftu gbr gif heic heics heif heifs hif icb "
    "icns ico jfif jpe jpeg jpg mpo msp pbm pcd pcx psd pxr qoi ras rgb rgba sgi tga vda vst webp "
    "xbm xpm"
)
VIDEO_SUFFIXES = _suffixes("3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts webm wmv")
RAW_SUFFIXES = _suffixes("3fr arw cr2 cr3 crw dng iiq nef nrw orf pef raf raw rw2 srw x3f")
DOCUMENT_SUFFIXES = _suffixes("ai emf eps pdf ps svg wmf")

_SIGNATURES = {
    "DICOM": rb".{128}DICM",  # first, as its preamble may pose as a TIFF
    "AVIF": rb".{4}ftyp(avi[fs]|m(if|sf)1.{4}(.{4}){0,4}avi[fs])",
    "HEIF": rb".{4}ftyp(he[iv][cxms]|m(if|sf)1)",
    "JPEG": rb"\xff\xd8\xff",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{4}\0{4}",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)


def suffix_of(name: str) -> str:
    """In lower case. Empty if there is none, or only a number, as in `1.2.840.113619`."""
    stem, _, end = name.rpartition(".")
    return f".{end.lower()}" if stem and "/" not in end and not end.isdigit() else ""


def format_of(path: str | os.PathLike[str]) -> str | None:
    """The usual image format that the file starts like, if any."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123, as a Path for each file is slow
        found = _SIGNATURE.match(file.read(132))
    return found.lastgroup if found else None
