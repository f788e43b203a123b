"""Decoding an image file, and the key of what it shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageOps

from al_lightning.core.catalog import content_key
from al_lightning.core.files import MOST_IMAGE_BYTES, check_size

MOST_PIXELS = 80_000_000


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    check_size(path, MOST_IMAGE_BYTES)
    with Image.open(path) as file:
        if file.width * file.height > MOST_PIXELS:
            raise ValueError(f"the image is over the limit of {MOST_PIXELS:,} pixels")
        yield file


def open_image(path: Path, size: tuple[int, int] | None = None, least: int = 0) -> Image.Image:
    """An upright RGB image. With a (height, width), scaled to cover it and cropped centrally.

    Without one, a JPEG may come out reduced, to no less than `least` pixels a side.
    """
    with _opened(path) as image:
        if least := max(size or (least,)):
            image.draft(None, (least, least))  # JPEG decodes several times faster small
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # converting 16 bits to RGB would clip them
        import numpy as np

        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if size and image.size != size[::-1]:
        image = ImageOps.fit(image, size[::-1])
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
    with _opened(path) as image:
        return pixel_key(image)
