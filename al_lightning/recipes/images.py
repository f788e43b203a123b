"""The recipe on images: cached features, and optionally an encoder that goes on learning."""

import os
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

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
from al_lightning.inputs.embedding import best_device
from al_lightning.inputs.encoders.images import DEFAULT_ENCODER, size_for
from al_lightning.inputs.encoders.pretrained import pretrained
from al_lightning.inputs.folder import Folder
from al_lightning.ops.encoders import USUAL_SIDE
from al_lightning.recipes.default import BATCHES, Recipe, new_loop
from al_lightning.recipes.fine_tuning import BATCH, ENCODER_RATE, STEPS, FineTuning, TunedClassifier
from al_lightning.recipes.fitting import Known, fit_head
from al_lightning.recipes.geometry import Geometry
from al_lightning.recipes.hints import MOST_SOURCE_ROWS, Hint
from al_lightning.recipes.image_classifier import ImageClassifier
from al_lightning.recipes.options import LoopOptions
from al_lightning.recipes.ridge import fair_part
from al_lightning.recipes.source import source_classes, source_pair
from al_lightning.recipes.spreading import Spreading

_FEWEST_CANDIDATES = 1000


def on_images(
    images: str | os.PathLike[str] | Dataset[Any] | PoolDataModule,
    num_classes: int,
    budgets: Iterable[int],
    *,
    encoder: str | nn.Module | Embedding = DEFAULT_ENCODER,
    classes: list[str] | None = None,
    source: Any = None,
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
        source: images and their classes from another domain, as a start; or a folder with a
            subfolder for each class.
        fine_tune: also train the encoder, at this learning rate; True is 3e-5.
        seed: fixes the whole run.
        **options: those of `Acquisition`, such as `oracle=` and `ledger=`.
    """
    if isinstance(encoder, str) and isinstance(images, str | os.PathLike):
        encoder = pretrained(encoder, fitting_size=size_for(Folder(Path(images))))
    embedding = encoder if isinstance(encoder, Embedding) else Embedding(encoder)
    own: dict[str, Any] = {"classes": classes, "batch_size": BATCH, "seed": seed}
    if isinstance(images, str | os.PathLike):
        side = embedding.side or USUAL_SIDE
        images = ImageFolderDataModule(images, image_size=side, **own)
    elif not isinstance(images, PoolDataModule):
        images = PoolDataModule(images, **own)
    # The module will get the datamodule's images, so it learns from those unless told a size.
    embedding = copy(embedding)
    embedding.reads_files = embedding.size is not None
    features = embedding(images)
    geometry, hints = Geometry.of(features, seed), []
    if source is not None:
        others = _source_features(source, images, embedding, images.pool.classes or num_classes)
        hints = [Hint.of_source(geometry.space, *others, num_classes)]
    head = fit_head(geometry, Known.nothing(num_classes), hints).head
    data, budgets = images, [*budgets]
    module: Spreading
    if fine_tune:
        network = TunedClassifier(embedding, images.views, head, features, num_classes)
        rate = ENCODER_RATE if fine_tune is True else fine_tune
        module = FineTuning(network, geometry, num_classes, hints, rate)
        data.steps_per_epoch = data.steps_per_epoch or STEPS
        # Each candidate has to go through both encoders.
        options.setdefault("candidates", max([_FEWEST_CANDIDATES, *(2 * each for each in budgets)]))
    else:
        frozen = ImageClassifier(embedding, images.views, head)
        module = Spreading(frozen, geometry, num_classes, hints)
        data = _Embedded(images, embedding, features, seed=seed, **BATCHES)
    return module, data, new_loop(geometry, hints, budgets, seed, options)


def _source_features(
    source: Any, pool: PoolDataModule, embedding: Embedding, classes: Sequence[str] | int
) -> tuple[Tensor, Tensor]:
    """The features and classes of a source, whose images are prepared as the pool's are."""
    samples, labels = source_pair(source)
    data: PoolDataModule
    if isinstance(samples, str | os.PathLike):
        size = getattr(pool, "size", None) or embedding.side or USUAL_SIDE
        data = ImageFolderDataModule(samples, image_size=size, views=pool.views)
    elif isinstance(samples, Tensor | Dataset):
        rows = TensorDataset(samples) if isinstance(samples, Tensor) else samples
        data = PoolDataModule(rows, views=pool.views)
    else:
        raise TypeError("The source's images must be a folder, a Dataset or a tensor.")
    known = source_classes(labels, data.catalog.ids, classes)
    kept = fair_part(known, MOST_SOURCE_ROWS)
    return embedding.encode_share(data, kept, best_device(), None), known[kept]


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
