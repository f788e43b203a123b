"""An image as a model sees it, and the key of what it shows."""

import math
from pathlib import Path
from typing import Literal, get_args

from PIL import Image, ImageOps

from al_lightning.core.catalog import content_key
from al_lightning.inputs.decoding import header_of, opened, turn_of, turned_size
from al_lightning.inputs.deep_pixels import deep_values, has_deep_mode, is_deep
from al_lightning.inputs.depth import Levels, to_bytes

Fit = Literal["pad", "crop"]

PADDING = (128, 128, 128)
_REDUCING_GAP = 2.0


def open_image(
    path: Path,
    size: tuple[int, int] | None = None,
    least: int = 0,
    *,
    levels: Levels | None = None,
    fit: Fit = "pad",
) -> Image.Image:
    """An upright RGB image.

    Args:
        path: the file.
        size: the (height, width) of the result.
        least: without a size, a JPEG may come out reduced, to no less than this a side.
        levels: the pool's rule for deep images. Without one, each is scaled by its own range.
        fit: "pad" shows the whole frame, on grey; "crop" fills the size with its middle.
    """
    check_fit(fit)
    with opened(path) as file:
        stored, drafted = file.size, None
        if size and fit == "pad":
            # Enough for either way up, as some formats tell their turn only once decoded.
            scale = max(_scale(stored, size), _scale(stored[::-1], size))
            drafted = file.draft(None, (math.ceil(stored[0] * scale), math.ceil(stored[1] * scale)))
        elif least := max(size or (least,)):
            file.draft(None, (least, least))  # JPEG decodes several times faster small
        image = _in_8_bits(file, levels) if is_deep(file) else file
        file.load()
        turn = turn_of(file.getexif())
    image = as_rgb(image)
    if size and fit == "pad":
        inner = inner_size(turned_size(stored if drafted else image.size, turn), size)
        box = drafted[1] if drafted else None
        image = image.resize(turned_size(inner, turn), Image.Resampling.BICUBIC, box, _REDUCING_GAP)
    if turn is not None:
        image = image.transpose(turn)
        image.info.clear()  # or its tag would have it turned again
    if size is None:
        return image
    return padded(image, size, PADDING) if fit == "pad" else fitted(image, size, fit)


def try_decoding(path: Path) -> str:
    """Raises whatever reading it for a model would, but is quicker."""
    return open_image(path, (8, 8)).mode


def image_size(path: Path) -> tuple[int, int]:
    """The upright (width, height), from the header alone."""
    return header_of(path).size


def as_rgb(image: Image.Image, levels: Levels | None = None) -> Image.Image:
    """In 8 bits, and on white where it is transparent."""
    if has_deep_mode(image):
        image = _in_8_bits(image, levels)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def fitted(image: Image.Image, size: tuple[int, int], fit: Fit = "pad") -> Image.Image:
    """As RGB of this (height, width): the whole frame on grey, or with "crop" its middle."""
    check_fit(fit)
    if (image := as_rgb(image)).size == size[::-1]:
        return image
    if fit == "crop":
        return ImageOps.fit(image, size[::-1])
    inner = inner_size(image.size, size)
    return padded(image.resize(inner, Image.Resampling.BICUBIC, None, _REDUCING_GAP), size, PADDING)


def check_fit(fit: str) -> None:
    if fit not in get_args(Fit):
        raise ValueError(f'fit must be "pad" or "crop", not {fit!r}.')


def inner_size(frame: tuple[int, int], size: tuple[int, int]) -> tuple[int, int]:
    """The largest (width, height) of the frame's shape that fits in a (height, width)."""
    scale = _scale(frame, size)
    return max(round(frame[0] * scale), 1), max(round(frame[1] * scale), 1)


def padded(image: Image.Image, size: tuple[int, int], fill: int | tuple[int, ...]) -> Image.Image:
    canvas = Image.new(image.mode, size[::-1], fill)
    canvas.paste(image, ((canvas.width - image.width) // 2, (canvas.height - image.height) // 2))
    return canvas


def _scale(frame: tuple[int, int], size: tuple[int, int]) -> float:
    return min(size[1] / frame[0], size[0] / frame[1])


def _in_8_bits(deep: Image.Image, levels: Levels | None) -> Image.Image:
    values, alpha = deep_values(deep)
    image = Image.fromarray(to_bytes(values, levels))
    if alpha:
        image.putalpha(alpha)
    return image


def pixel_key(image: Image.Image) -> str:
    """The same for the same pixels, whatever the format, palette or metadata, EXIF's turn too."""
    if image.mode.startswith("I"):
        mode = "I"
    elif image.mode == "F":
        mode = "F"
    else:
        seen_through = image.has_transparency_data and (
            image.convert("RGBA").getchannel("A").getextrema() != (255, 255)
        )
        mode = "RGBA" if seen_through else "RGB"
    pixels = image if image.mode == mode else image.convert(mode)
    return content_key(f"{mode}{image.size}".encode(), pixels.tobytes())


def image_file_key(path: Path) -> str:
    with opened(path) as image:
        return pixel_key(image)
