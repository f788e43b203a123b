"""Images as tensors, and back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from al_lightning.core.catalog import Preview
from al_lightning.inputs.depth import Levels
from al_lightning.inputs.images import Fit, as_rgb, open_image


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


def as_preview(inputs: Any) -> Preview:
    """An input's image, or else its texts."""
    parts = inputs if isinstance(inputs, Mapping) else {"text": inputs}
    texts = {str(name): part for name, part in parts.items() if isinstance(part, str)}
    return _as_picture(inputs) or texts or None


def _as_picture(inputs: Any) -> Image.Image | None:
    """An image, or a (C, H, W) tensor stretched to its own range, as RGB."""
    if isinstance(inputs, Mapping):
        return next(filter(None, map(_as_picture, inputs.values())), None)
    if isinstance(inputs, Tensor) and inputs.ndim == 3 and len(inputs) in (1, 3):
        if inputs.dtype != torch.uint8:
            inputs = (inputs - inputs.min()) / (inputs.max() - inputs.min() + 1e-12) * 255
        inputs = Image.fromarray(inputs.byte().expand(3, -1, -1).permute(1, 2, 0).cpu().numpy())
    return as_rgb(inputs) if isinstance(inputs, Image.Image) else None


class ImageFiles(Dataset[Any]):
    """Decodes an image at each read: to a uint8 tensor of `size`, or with no size, to PIL."""

    def __init__(
        self,
        paths: Sequence[Path],
        targets: Sequence[int] | None,
        size: tuple[int, int] | None,
        levels: Levels | None = None,
        fit: Fit = "pad",
    ) -> None:
        self.paths, self.targets, self.size = paths, targets, size
        self.levels, self.fit = levels, fit

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image = open_image(self.paths[index], self.size, levels=self.levels, fit=self.fit)
        inputs = to_tensor(image) if self.size else image
        return (inputs,) if self.targets is None else (inputs, self.targets[index])
