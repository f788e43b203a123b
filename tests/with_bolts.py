"""Run by `make test-bolts`, in an environment with the `bolts` extra."""

import struct

import lightning.pytorch as pl
import numpy as np
import pytorch_lightning
from pl_bolts.datamodules import FashionMNISTDataModule
from torchvision import transforms

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import TOD
from al_lightning.ops.networks import MLP
from al_lightning.selection import COD


def test_a_bolts_datamodule_trains_every_cycle(tmp_path):
    assert pytorch_lightning.__version__.startswith("1.")
    labels = np.arange(200, dtype=np.uint8) % 10
    images = np.random.default_rng(0).integers(60, size=(200, 28, 28), dtype=np.uint8)
    images[np.arange(200), 2 * labels] = 255
    (raw := tmp_path / "FashionMNIST/raw").mkdir(parents=True)
    for split in ("train", "t10k"):
        header = struct.pack(">4i", 0x803, 200, 28, 28)
        (raw / f"{split}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        header = struct.pack(">2i", 0x801, 200)
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(header + labels.tobytes())

    bolts = FashionMNISTDataModule(tmp_path, val_split=40, batch_size=16)
    bolts.train_transforms = transforms.Compose(
        [transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    )
    data = PoolDataModule.from_datamodule(bolts)
    loop = Acquisition(COD(), [20, 40, 60], epochs_per_cycle=3)
    trainer = pl.Trainer(max_epochs=-1, callbacks=[loop], default_root_dir=tmp_path, logger=False)
    trainer.fit(TOD(MLP(28 * 28, 10), lr=0.01), datamodule=data)

    assert (len(data.pool), data.batch_size) == (160, 16)
    assert [record["labels"] for record in loop.history] == [20, 40, 60]
    assert loop.history[-1]["metrics"]["test_accuracy"] > 0.85
