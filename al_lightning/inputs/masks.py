"""Mask files, lined up with their images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from PIL import Image

from al_lightning.core.text import brief
from al_lightning.inputs.decoding import Turn, header_of, opened, turn_of, turned_size

DrawnOn = Literal["upright", "stored"]


class MaskFile(NamedTuple):
    path: Path
    turn: Turn = None
    """Its image's, if it was drawn on the stored pixels."""
    frame: tuple[int, int] | None = None
    """The upright (width, height) of its image."""

    def read(self) -> Image.Image:
        """Upright class numbers."""
        with opened(self.path) as file:
            _check_mode(self.path, file)
            file.load()
            turn = self.turn if self.turn is not None else turn_of(file.getexif())
        return file if turn is None else file.transpose(turn)


def lined_up(
    images: Sequence[Path], masks: Sequence[Path], drawn_on: DrawnOn | None = None
) -> list[MaskFile]:
    """Check each mask's shape against its image's, and find how to turn it. Reads only headers.

    A mask with a turn of its own follows that. Another one may have been drawn on the upright
    image or on the stored pixels. Where its shape does not tell, `drawn_on` does, or else the
    masks whose shapes do.
    """
    files, told, unclear, misfits = [], set(), [], []
    for row, (image, mask) in enumerate(zip(images, masks, strict=True)):
        with opened(mask) as file:
            _check_mode(mask, file)
        (frame, turn, _), (size, own_turn, _) = header_of(image), header_of(mask)
        in_question = turn is not None and own_turn is None
        upright = _same_shape(size, frame)
        stored = in_question and _same_shape(turned_size(size, turn), frame)
        files.append(MaskFile(mask, turn if stored else None, frame))
        if upright and stored:
            unclear.append(row)
        elif not (upright or stored):
            misfits.append(f"{mask} is {size[0]}x{size[1]} and its image {frame[0]}x{frame[1]}")
        elif in_question:
            told.add("upright" if upright else "stored")
    if misfits:
        rest = f"; and {len(misfits) - 3:,} more" if len(misfits) > 3 else ""
        raise ValueError(f"A mask must have its image's shape, but {'; '.join(misfits[:3])}{rest}.")
    if unclear and drawn_on is None and len(told) != 1:
        raise ValueError(
            f"The images of {brief([str(masks[row]) for row in unclear], 3)} are turned by an EXIF "
            'tag, and the masks fit either way. Pass masks_drawn_on="upright" if they were drawn '
            'on the images as a viewer shows them, or "stored" if the tool ignored the tag.'
        )
    if unclear and (drawn_on or told.pop()) == "upright":
        for row in unclear:
            files[row] = files[row]._replace(turn=None)
    return files


def _check_mode(path: Path, file: Image.Image) -> None:
    if file.mode not in ("L", "P", "1"):
        raise ValueError(f"{path} is {file.mode}, not 8-bit class numbers.")


def _same_shape(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Whether the smaller is the larger at a lower resolution, but for rounding."""
    (width, height), (full_width, full_height) = sorted([first, second], key=sum)
    return abs(width * full_height - height * full_width) < max(full_width, full_height)
