"""`on_images` with and without `fine_tune=True`, on DINOv2 at 112 pixels."""

import argparse
import time
import warnings
from pathlib import Path

import torch
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Embedding
from al_lightning.datamodules import PoolDataModule
from al_lightning.inputs.encoders import ImageEncoder
from al_lightning.inputs.encoders.images import DEFAULT_ENCODER
from al_lightning.ops.views import IMAGENET, ImageViews
from al_lightning.recipes import on_images
from tests.benchmarks import pools
from tests.benchmarks.embeddings import split
from tests.benchmarks.harness import fit

SIDE = 112


def pictures(data, title):
    if title == "elpv":
        root, (files, labels) = data / "elpv", pools.cell_files(data)
    else:
        folder, most = pools.FOLDERS[title]
        root, (files, labels) = data / folder, pools.files_of(data, folder, most)
    pixels = torch.stack([ImageEncoder(size=SIDE).load(root / each) for each in files])
    return split(pixels, pools.numbered(labels)[0], len(files) // 5)


def run(images, budgets, encoder, fine_tune, seed):
    sets = TensorDataset(images.x, images.y), TensorDataset(images.x_test, images.y_test)
    views, embedding = ImageViews(**IMAGENET, shift=8), Embedding(encoder, size=SIDE)
    pool = PoolDataModule(sets[0], test=sets[1], views=views, batch_size=32, seed=seed)
    module, data, loop = on_images(
        pool, images.classes, budgets, encoder=embedding, fine_tune=fine_tune, seed=seed
    )
    started = time.perf_counter()
    fit(module, data, loop)
    found = " ".join(f"{100 * each['metrics']['test_accuracy']:.1f}" for each in loop.history)
    return f"{found} in {time.perf_counter() - started:.0f} s"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds pacs/, elpv/ and cifar10/")
    parser.add_argument("--sets", nargs="+", default=["sketch", "elpv", "cifar10"])
    parser.add_argument("--budgets", type=int, nargs="+", default=[40, 160, 640])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    given = parser.parse_args()
    for title in given.sets:
        images = pictures(given.data, title)
        for seed in given.seeds:
            for fine_tune in (False, True):
                found = run(images, given.budgets, given.encoder, fine_tune, seed)
                print(f"{title}, seed {seed}, fine_tune={fine_tune}: {found}", flush=True)
