"""Sets of frozen features for the benchmarks, computed once and kept in the data folder."""

from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Embedding
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from tests.benchmarks.harness import arguments, images

RESNET, MOBILENET = "resnet18.a1_in1k", "mobilenetv3_small_100.lamb_in1k"
DOMAINS = ("photo", "cartoon", "sketch")


class Features(NamedTuple):
    x: torch.Tensor
    y: torch.Tensor
    x_test: torch.Tensor
    y_test: torch.Tensor

    @property
    def classes(self):
        return int(self.y.max()) + 1

    def for_development(self):
        """A fifth of the training rows takes the place of the test rows."""
        return split(self.x, self.y, len(self.x) // 5)


def split(x, y, held_out):
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))
    return Features(
        x[order[held_out:]], y[order[held_out:]], x[order[:held_out]], y[order[:held_out]]
    )


def _embedded(data, name, load, encoder, size):
    path = data / f"{name}.pt"
    if not path.exists():
        pixels, labels = load()
        pool = PoolDataModule(TensorDataset(pixels))
        torch.save((Embedding(encoder, size=size, cache=None)(pool), labels), path)
    return torch.load(path)


def pacs_domain(data, domain):
    def load():
        return ImageFolderDataModule(
            data / "pacs" / domain, image_size=112
        ).datasets.scoring.tensors

    return _embedded(data, f"pacs-{domain}", load, RESNET, 112)


def _small_images(data, dataset, encoder, size):
    def load():
        return images(data, dataset, size=12_000).datasets.scoring.tensors

    return split(*_embedded(data, f"{dataset}-{encoder}", load, encoder, size), 2000)


def _dinov2(data):
    arrays = np.load(data / "cifar10-dinov2.npz")
    x, y, x_test, y_test = (
        torch.tensor(arrays[k]) for k in ("x_train", "y_train", "x_test", "y_test")
    )
    return Features(x.float(), y.long(), x_test.float(), y_test.long())


def _pairs(data):
    """100 classes: each row joins two CIFAR-10 images, and its class is their two classes."""
    x, y, x_test, y_test = _dinov2(data)
    joined = [(x.view(-1, 768), 10 * y[::2] + y[1::2]) for x, y in [(x, y), (x_test, y_test)]]
    return Features(*joined[0], *joined[1])


def _digits(data):
    from sklearn.datasets import load_digits

    x, y = map(torch.tensor, load_digits(return_X_y=True))
    return split(x.float(), y, 400)


def _pacs(data):
    x, y = map(torch.cat, zip(*(pacs_domain(data, domain) for domain in DOMAINS), strict=True))
    return split(x, y, 1500)


SETS = {
    "CIFAR-10, DINOv2": _dinov2,
    "CIFAR-10, MobileNetV3": lambda data: _small_images(data, "CIFAR-10", MOBILENET, 128),
    "Fashion-MNIST, ResNet-18": lambda data: _small_images(data, "Fashion-MNIST", RESNET, 64),
    "PACS, ResNet-18": _pacs,
    "Digits, pixels": _digits,
    "CIFAR-10 pairs, DINOv2": _pairs,
}


def long_tailed(features, ratio=100):
    """Class sizes fall evenly on a log scale, by `ratio` in all. The test rows stay as they are."""
    order = torch.randperm(features.classes, generator=torch.Generator().manual_seed(0))
    largest = int(features.y.bincount()[order[0]])
    kept = []
    for rank, label in enumerate(order):
        size = round(largest * ratio ** (-rank / (len(order) - 1)))
        kept.append((features.y == label).nonzero().flatten()[: max(size, 1)])
    rows = torch.cat(kept).sort().values
    return features._replace(x=features.x[rows], y=features.y[rows])


if __name__ == "__main__":
    folder = arguments(__doc__).data
    for name, load in SETS.items():
        print(name, tuple(load(folder).x.shape), flush=True)
