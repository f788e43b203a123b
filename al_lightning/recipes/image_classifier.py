"""The network of the recipe on images."""

from typing import Self

import torch
from torch import Tensor, nn

from al_lightning.callbacks import Embedding
from al_lightning.ops.views import Views


class ImageClassifier(nn.Module):
    """An encoder and a head. Rows of features go straight to the head."""

    def __init__(self, embedding: Embedding, views: Views, head: nn.Module) -> None:
        super().__init__()
        self.embedding, self.views = embedding, views
        self.encoder, self.head = embedding.encoder.eval().requires_grad_(False), head

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs) if inputs.ndim > 2 else inputs)

    def features(self, images: Tensor) -> Tensor:
        plain = self.views.plain(images) if images.dtype == torch.uint8 else images
        return self.embedding.encode(self.embedding.prepared(plain, self.views))

    def train(self, mode: bool = True) -> Self:
        """The head was fitted to the encoder's eval-mode features, so it stays in that mode."""
        super().train(mode)
        self.encoder.eval()
        return self
