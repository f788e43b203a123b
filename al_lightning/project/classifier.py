"""A project's trained model, as a file and as a module."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.core.files import write_whole
from al_lightning.project.directory import MODEL
from al_lightning.project.encoding import Encoder
from al_lightning.recipes.spreading import Head

FORMAT_VERSION = 1


class Classifier(nn.Module):
    """Maps uint8 images of side `encoder.size` to logits, in the order of `classes`."""

    def __init__(self, encoder: Encoder, head: Head, classes: list[str], trained_on: str) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head.eval()
        self.classes, self.trained_on = classes, trained_on

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images))

    def predict(self, paths: Iterable[str | os.PathLike[str]]) -> list[tuple[str, float]]:
        """The class and the confidence of each image file."""
        images = (self.encoder.load(Path(path)) for path in paths)
        return [self.classify(self.encoder(image[None]))[0] for image in images]

    @torch.no_grad()
    def classify(self, features: Tensor) -> list[tuple[str, float]]:
        confidences, numbers = self.head(features).softmax(1).max(1)
        return [
            (self.classes[n], round(c, 4))
            for n, c in zip(numbers.tolist(), confidences.tolist(), strict=True)
        ]

    def save(self, folder: Path) -> None:
        saved = {
            "format": FORMAT_VERSION,
            "encoder": self.encoder.name,
            "size": self.encoder.size,
            "encoder_key": self.encoder.key,
            "classes": self.classes,
            "trained_on": self.trained_on,
            "head": self.head.state_dict(),
        }
        torch.save(saved, content := io.BytesIO())
        write_whole(folder / MODEL, content.getvalue())


def load_classifier(project: str | os.PathLike[str]) -> Classifier:
    """The model that `al-lightning next` or `predict` last trained in this project."""
    if not (path := Path(project, MODEL)).is_file():
        raise FileNotFoundError(
            f"There is no {path}. Import labels, then run `al-lightning next` or `predict`."
        )
    saved: dict[str, Any] = torch.load(path, "cpu")
    if saved["format"] > FORMAT_VERSION:
        raise ValueError(f"{path} has format {saved['format']}; upgrade al_lightning.")
    encoder = Encoder(saved["encoder"], saved["size"])
    if encoder.key != saved["encoder_key"]:
        raise ValueError(
            f"The encoder {encoder.name} is missing, or has changed since {path} was trained."
        )
    head = Head(saved["head"]["centre"], saved["head"]["projection"], len(saved["classes"]))
    head.load_state_dict(saved["head"])
    return Classifier(encoder, head, saved["classes"], saved["trained_on"])
