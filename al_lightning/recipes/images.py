"""The recipe on images: cached features, and optionally an encoder that goes on learning."""

import os
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, TensorDataset

from al_lightning.callbacks import Embedding
from al_lightning.core.catalog import Catalog
from al_lightning.core.keywords import Unpack
from al_lightning.core.pool import Label, Pool
from al_lightning.core.source import Outline
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from al_lightning.datamodules.identity import outline_of
from al_lightning.datamodules.options import PoolOptions
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.encoders.images import DEFAULT_ENCODER, size_for
from al_lightning.inputs.encoders.pretrained import pretrained
from al_lightning.inputs.folder import Folder
from al_lightning.ops.encoders import USUAL_SIDE
from al_lightning.ops.geometry import Geometry
from al_lightning.ops.views import Views
from al_lightning.recipes.default import BATCHES, Recipe, new_loop, new_module
from al_lightning.recipes.head import new_head, steps_for
from al_lightning.recipes.options import LoopOptions


def on_images(
    images: str | os.PathLike[str] | Dataset[Any] | PoolDataModule,
    num_classes: int,
    budgets: Iterable[int],
    *,
    encoder: str | nn.Module | Embedding = DEFAULT_ENCODER,
    classes: list[str] | None = None,
    fine_tune: float | bool = False,
    seed: int = 0,
    **options: Unpack[LoopOptions],
) -> Recipe:
    """The default recipe on images. The module takes uint8 images, or the datamodule's plain views.

    Args:
        images: a folder, a dataset, or a datamodule, which can also hold test images.
        num_classes: how many classes there are.
        budgets: the total number of labels that each cycle trains on.
        encoder: a model's name, a module, or an `Embedding` with a size or cache of your choice.
        classes: for a folder or dataset, the names that the oracle answers with.
        fine_tune: also train the encoder, at this learning rate; True is 1e-5. It needs a GPU to
            be practical.
        seed: fixes the whole run.
        **options: those of `Acquisition`, such as `oracle=` and `ledger=`.
    """
    if isinstance(encoder, str) and isinstance(images, str | os.PathLike):
        encoder = pretrained(encoder, fitting_size=size_for(Folder(Path(images))))
    embedding = encoder if isinstance(encoder, Embedding) else Embedding(encoder)
    if isinstance(images, str | os.PathLike):
        side = embedding.side or USUAL_SIDE
        images = ImageFolderDataModule(images, image_size=side, classes=classes, seed=seed)
    elif not isinstance(images, PoolDataModule):
        images = PoolDataModule(images, classes=classes, seed=seed)
    # The module will get the datamodule's images, so it learns from those unless told a size.
    embedding = copy(embedding)
    embedding.reads_files = embedding.size is not None
    features = embedding(images)
    geometry = Geometry(features, seed)
    network = ImageClassifier(embedding, images.views, new_head(geometry, num_classes, seed))
    module = new_module(network, geometry, num_classes)
    data = images
    if fine_tune:
        module.encoder_lr = 1e-5 if fine_tune is True else fine_tune
        data.steps_per_epoch = data.steps_per_epoch or steps_for(num_classes)
    else:
        data = _Embedded(
            images,
            embedding,
            features,
            steps_per_epoch=steps_for(num_classes),
            seed=seed,
            **BATCHES,
        )
    network.encoder.requires_grad_(bool(fine_tune))
    return module, data, new_loop(geometry, budgets, seed, options)


class ImageClassifier(nn.Module):
    """An encoder and a head. Rows of features go straight to the head."""

    def __init__(self, embedding: Embedding, views: Views, head: nn.Module) -> None:
        super().__init__()
        self.embedding, self.views = embedding, views
        self.encoder, self.head = embedding.encoder.eval(), head

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.ndim > 2:
            plain = self.views.plain(inputs) if inputs.dtype == torch.uint8 else inputs
            inputs = self.embedding.encode(self.embedding.prepared(plain, self.views))
        return self.head(inputs)

    def train(self, mode: bool = True) -> Self:
        """The head was fitted to the encoder's eval-mode features, so it stays in that mode."""
        super().train(mode)
        self.encoder.eval()
        return self


class _Embedded(PoolDataModule):
    """Serves features in place of images. Ids, labels and pictures remain those of the images."""

    def __init__(
        self,
        images: PoolDataModule,
        embedding: Embedding,
        features: Tensor,
        **options: Unpack[PoolOptions],
    ) -> None:
        super().__init__(None, **options)
        self.images = images
        held_out: dict[str, Any] = {}
        for split in {"val", "test"} & images.held_out_sizes.keys():
            targets = images.datasets.held_out[split].targets(
                torch.arange(images.held_out_sizes[split])
            )
            held_out[split] = TensorDataset(
                embedding(images, split=split), torch.as_tensor(targets)
            )
        self.given = replace(self.given, train=TensorDataset(features), **held_out)

    def new_pool(self, splits: Splits) -> Pool:
        return self.images.pool

    @property
    def has_targets(self) -> bool:
        return self.images.has_targets

    @property
    def catalog(self) -> Catalog:
        return self.images.catalog

    def reveal(self, positions: list[int]) -> list[Label]:
        return self.images.reveal(positions)

    def outlines(self) -> dict[str, Outline]:
        return self.images.outlines() | {"embedded": outline_of(self.datasets.pool("plain"))}

    def preview(self, position: int) -> Any:
        return self.images.preview(position)
