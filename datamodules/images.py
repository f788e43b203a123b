"""Finding and decoding image files."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.utils.data import Dataset

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MOST_PIXELS = 80_000_000
MOST_BYTES = 500_000_000


def find_images(root: Path) -> list[str]:
    """The sorted relative paths of the images below `root`, apart from hidden ones."""
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {root}.")
    names, visited = [], set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:  # a link back to a parent would never end
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if _visible(name))
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        names += [
            prefix + name
            for name in files
            if _visible(name) and name[name.rfind(".") :].lower() in SUFFIXES
        ]
    return sorted(names)


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def open_image(path: Path, size: tuple[int, int] | None = None) -> Image.Image:
    """An upright RGB image. With a (height, width), scaled to cover it and cropped centrally."""
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"the file is over the limit of {MOST_BYTES:,} bytes")
    with Image.open(path) as file:
        if file.width * file.height > MOST_PIXELS:
            raise ValueError(f"the image is over the limit of {MOST_PIXELS:,} pixels")
        if size:
            file.draft(None, (max(size), max(size)))  # JPEG decodes several times faster small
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


def read_all(
    root: Path, names: Sequence[str], use: Callable[[int, Path], object]
) -> dict[str, str]:
    """Call `use` on each file, in threads, and return the reason for each that failed."""

    def attempt(rows: range) -> dict[str, str]:
        failures = {}
        for row in rows:
            try:
                names[row].encode()  # an id has to be valid text
                use(row, root / names[row])
            except Exception as error:  # decoders raise many kinds
                failures[names[row]] = str(error).replace(str(root / names[row]), names[row])
        return failures

    chunks = [range(len(names))[start : start + 256] for start in range(0, len(names), 256)]
    with warnings.catch_warnings(), ThreadPoolExecutor(torch.get_num_threads()) as threads:
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        return {name: why for part in threads.map(attempt, chunks) for name, why in part.items()}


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
