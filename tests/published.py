"""Tiny files in the formats in which datasets are published."""

import pickle
import struct
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat
from torchvision import datasets


def _save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image.transpose(1, 2, 0).squeeze()).save(path)


def write_published_files(name, monkeypatch):
    """21 images, whose classes cycle through 0, 1 and 2. Returns the pixels."""
    for module in ("cifar", "svhn"):
        monkeypatch.setattr(f"torchvision.datasets.{module}.check_integrity", lambda *_: True)
    images = np.random.default_rng(0).integers(256, size=(21, 3, 32, 32), dtype=np.uint8)
    targets = [number % 3 for number in range(21)]
    if name.startswith("CIFAR"):
        dataset = getattr(datasets, name)
        (folder := Path(dataset.base_folder)).mkdir()
        entry = {"data": images.reshape(len(images), -1), "labels": targets}
        for file, _ in dataset.train_list + dataset.test_list:
            (folder / file).write_bytes(pickle.dumps(entry))
        meta = {dataset.meta["key"]: ["a", "b", "c"]}
        (folder / dataset.meta["filename"]).write_bytes(pickle.dumps(meta))
    elif name == "SVHN":
        for split in ("train", "test"):
            stored = np.array([target or 10 for target in targets])[:, None]
            savemat(f"{split}_32x32.mat", {"X": images.transpose(2, 3, 1, 0), "y": stored})
    elif name == "FashionMNIST":
        (folder := Path("FashionMNIST/raw")).mkdir(parents=True)
        for split in ("train", "t10k"):
            header = struct.pack(">4i", 0x803, len(images), 32, 32)
            (folder / f"{split}-images-idx3-ubyte").write_bytes(header + images[:, 0].tobytes())
            header = struct.pack(">2i", 0x801, len(images))
            (folder / f"{split}-labels-idx1-ubyte").write_bytes(header + bytes(targets))
    elif name == "Cityscapes":
        for split in ("train", "val"):
            for number, image in enumerate(images[:8]):
                stem = f"{split}/ulm/ulm_{number}"
                _save(image, Path(f"leftImg8bit/{stem}_leftImg8bit.png"))
                _save(image[:1] % 34, Path(f"gtFine/{stem}_gtFine_labelIds.png"))
    else:
        folder = Path("caltech101/101_ObjectCategories")
        _save(images[0], folder / "BACKGROUND_Google/image_0001.jpg")
        for number, target in enumerate(targets):
            _save(images[number], folder / f"{'abc'[target]}/image_{number // 3 + 1:04}.jpg")
    return images
