"""Runs of the recipes that are the same program under a release and today.

To store a release's, with that release alone on PYTHONPATH: python recipe_runs.py ARCHIVE
"""

import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Embedding
from al_lightning.datamodules import PoolDataModule
from al_lightning.ops.views import ImageViews
from al_lightning.recipes import on_features, on_images

KINDS = ["features", "images", "tuned"]
TRUTH = torch.arange(60) % 3


def recipe(kind, budgets):
    """Its three parts, and the pool's inputs."""
    torch.manual_seed(0)
    pixels = torch.randint(90, (60, 3, 4, 4), dtype=torch.uint8)
    pixels[torch.arange(60), TRUTH] += 160
    options = {"oracle": lambda ids: TRUTH[ids], "ledger": "labels.db"}
    if kind == "features":
        return *on_features(x := pixels.float().mean(3).flatten(1), 3, budgets, **options), x
    pool = PoolDataModule(TensorDataset(pixels), views=ImageViews(), steps_per_epoch=30)
    encoder = Embedding(nn.Conv2d(3, 6, 3), cache=None)
    return *on_images(
        pool, 3, budgets, encoder=encoder, fine_tune=kind == "tuned", **options
    ), pixels


def fit(module, data, loop):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = pl.Trainer(max_epochs=-1, callbacks=[loop], accelerator="cpu", **quiet)
    trainer.fit(module, datamodule=data)
    return trainer


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tarfile.open(Path(sys.argv[1]).resolve(), "w:xz") as archive:
        for kind in KINDS:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                module, data, loop, inputs = recipe(kind, [3, 6])
                fit(module, data, loop).save_checkpoint("last.ckpt")
                picks = [record["picks"] for record in loop.history]
                torch.save(
                    {"logits": module.eval()(inputs).detach(), "picks": picks}, "reported.pt"
                )
                archive.add(".", kind, filter=_anonymous)
