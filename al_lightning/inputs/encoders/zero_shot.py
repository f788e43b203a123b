"""A model that matches images with phrases, and so can classify from names alone."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from al_lightning.core.extras import require
from al_lightning.inputs.embedding import Precision, best_device, images_at_once
from al_lightning.inputs.encoders.pretrained import quiet_transformers
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.images import open_image
from al_lightning.inputs.many_files import read_all
from al_lightning.ops.encoders import place_of

DEFAULT_MATCHER = "google/siglip-base-patch16-224"
_PHRASES_AT_ONCE = 32


class Matcher:
    """A SigLIP or CLIP model. The product of an image's row and a phrase's row is a logit."""

    def __init__(self, name: str) -> None:
        self.name, self.device = name, best_device()
        self._for_images, self._for_phrases = (Precision(self.device, False) for _ in range(2))

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        library = require("transformers", "names", "Reading class names for images")
        try:
            with quiet_transformers(), torch.random.fork_rng([]):
                processor = library.AutoProcessor.from_pretrained(place_of(self.name))
                model = library.AutoModel.from_pretrained(place_of(self.name), dtype=torch.float32)
        except Exception as error:  # the hub's client and the loaders raise many kinds
            why = str(error).strip().partition("\n")[0]
            raise ValueError(f"Cannot load {self.name}: {why}") from error
        if not hasattr(model, "logit_scale"):
            raise ValueError(f"{self.name} does not match images with text, as SigLIP does.")
        return model.eval().to(self.device), processor

    def images(self, folder: Folder, names: Sequence[str], seconds: float) -> dict[str, Tensor]:
        """The rows of the first so many images that there is time for."""
        model, processor = self._parts
        side, deadline = model.config.vision_config.image_size, time.monotonic() + seconds
        found: dict[str, Tensor] = {}
        for start in range(0, len(names), step := images_at_once(side, self.device)):
            if images := _opened(folder, names[start : start + step], side):
                pixels = processor(images=[*images.values()], return_tensors="pt").to(self.device)
                rows = self._for_images(
                    lambda batch: model.get_image_features(**batch).pooler_output, pixels
                )
                found.update(zip(images, F.normalize(rows).cpu(), strict=True))
            if time.monotonic() > deadline:
                break
        return found

    def phrases(self, phrases: Sequence[str]) -> Tensor:
        model, processor = self._parts
        length = model.config.text_config.max_position_embeddings

        def encode(some: Sequence[str]) -> Tensor:
            # SigLIP was trained on padded texts, and fails on others.
            options = {"padding": "max_length", "truncation": True, "max_length": length}
            tokens = processor(text=[*some], return_tensors="pt", **options).to(self.device)
            return model.get_text_features(**tokens).pooler_output

        starts = range(0, len(phrases), _PHRASES_AT_ONCE)
        rows = [self._for_phrases(encode, phrases[n : n + _PHRASES_AT_ONCE]) for n in starts]
        return (F.normalize(torch.cat(rows)) * model.logit_scale.detach().exp()).cpu()


def _opened(folder: Folder, names: Sequence[str], side: int) -> dict[str, Any]:
    images: dict[int, Any] = {}

    def read(row: int, path: Any) -> None:
        images[row] = open_image(path, (side, side), levels=folder.levels, fit="pad")

    read_all(folder.folder, names, read)
    return {names[row]: images[row] for row in sorted(images)}
