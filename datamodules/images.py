"""Decoding image files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.utils.data import Dataset

from al_lightning.core.files import MOST_IMAGE_BYTES, check_size

MOST_PIXELS = 80_000_000


def open_image(path: Path, size: tuple[int, int] | None = None, least: int = 0) -> Image.Image:
    """An upright RGB image. With a (height, width), scaled to cover it and cropped centrally.

    Without one, a JPEG may come out reduced, to no less than `least` pixels a side.
    """
    check_size(path, MOST_IMAGE_BYTES)
    with Image.open(path) as file:
        if file.width * file.height > MOST_PIXELS:
            raise ValueError(f"the image is over the limit of {MOST_PIXELS:,} pixels")
        if least := max(size or (least,)):
            file.draft(None, (least, least))  # JPEG decodes several times faster small
        file.load()
        ImageOps.exif_transpose(file, in_place=True)
    image: Image.Image = file
    if image.mode.startswith("I"):  # converting 16 bits to RGB would clip them
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if size and image.size != size[::-1]:
        image = ImageOps.fit(image, size[::-1])
    return image


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


def as_picture(inputs: Any) -> Image.Image | None:
    """An image, or a (C, H, W) tensor stretched to its own range, as RGB."""
    if isinstance(inputs, Mapping):
        return next(filter(None, map(as_picture, inputs.values())), None)
    if isinstance(inputs, Tensor) and inputs.ndim == 3 and len(inputs) in (1, 3):
        if inputs.dtype != torch.uint8:
            inputs = (inputs - inputs.min()) / (inputs.max() - inputs.min() + 1e-12) * 255
        inputs = Image.fromarray(inputs.byte().expand(3, -1, -1).permute(1, 2, 0).cpu().numpy())
    return inputs.convert("RGB") if isinstance(inputs, Image.Image) else None


class ImageFiles(Dataset[Any]):
    """Decodes an image at each read: to a uint8 tensor of `size`, or with no size, to PIL."""

    def __init__(
        self, paths: Sequence[Path], targets: Sequence[int] | None, size: tuple[int, int] | None
    ) -> None:
        self.paths, self.targets, self.size = paths, targets, size

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image = open_image(self.paths[index], self.size)
        inputs = to_tensor(image) if self.size else image
        return (inputs,) if self.targets is None else (inputs, self.targets[index])
