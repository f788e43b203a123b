"""The numbers in an image of more than 8 bits a channel."""

import sys
from typing import Any

import numpy as np
from PIL import ExifTags, Image

_TAGS = ExifTags.Base


def has_deep_mode(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def is_deep(file: Image.Image) -> bool:
    """Of a file that is open and not yet decoded."""
    return has_deep_mode(file) or _colour_byte_order(file) is not None


def deep_values(file: Image.Image) -> tuple[Any, Image.Image | None]:
    """Decode a deep image to an array of grey or RGB values, and its alpha if it has one."""
    if (order := _colour_byte_order(file)) is None:
        return _grey_values(file), None
    # Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it keeps the low.
    with Image.open(getattr(file, "filename")) as again:  # noqa: B009
        low = _decoded(again, "L" if order == "B" else "B", low=True)
    values = _decoded(file, order, low=False).astype(np.uint16) << 8 | low
    return values, file.getchannel("A") if file.mode == "RGBA" else None


def _grey_values(image: Any) -> Any:
    if image.format == "FITS":  # older Pillow reads it in the wrong byte order
        layout = {"I;16": "I;16B", "I": "I;32B", "F": "F;32BF"}[image.mode]
        image.tile = [
            tile._replace(args=(layout, *tile.args[1:])) if tile.args[0] == image.mode else tile
            for tile in image.tile
        ]
    values, tags = np.asarray(image), getattr(image, "tag_v2", None)
    if image.format == "FITS" and values.dtype == np.uint16:
        return values.view(np.int16)  # Pillow takes them as unsigned
    if tags is None or values.dtype.kind == "f":
        return values
    if tags.get(_TAGS.BitsPerSample) == (32,) and tags.get(_TAGS.SampleFormat, (1,)) == (1,):
        return values.view(np.uint32)  # Pillow takes them as signed
    white_is_zero = tags.get(_TAGS.PhotometricInterpretation) == 0
    return ~values if white_is_zero else values


def _colour_byte_order(file: Any) -> str | None:
    """B or L, for big or little, if the file holds 16-bit colour."""
    if file.mode not in ("RGB", "RGBA") or not getattr(file, "tile", None):
        return None
    codec, _, _, arguments = file.tile[0]
    if file.format == "TIFF" and file.tag_v2.get(_TAGS.BitsPerSample, (8,))[0] == 16:
        big = sys.byteorder == "big" if codec == "libtiff" else file.tag_v2.prefix == b"MM"
        return "B" if big else "L"
    if file.format == "PNG" and arguments.endswith(";16B"):
        return "B"
    return "B" if codec == "ppm" and arguments[-1] == 65535 else None


def _decoded(file: Any, order: str, low: bool) -> Any:
    tiles, channels = [], [0, 1, 2]
    for tile in file.tile:
        layout, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
        layout = f"{layout.partition(';')[0].replace('a', 'A')};16{order}"
        if low and layout.startswith("LA"):  # it has no other order, but is four bytes too
            layout, channels = "RGBA", [1, 1, 1]
        if tile.codec_name == "ppm":
            tiles.append(tile._replace(codec_name="raw", args=layout))
        else:
            tiles.append(tile._replace(args=(layout, *rest) if rest else layout))
    file.tile = tiles
    return np.asarray(file)[..., channels]
