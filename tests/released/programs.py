"""Users' programs, which wrote the stored files and must go on working with them.

They use only the documented API, and each runs in the folder that holds its files. Their random
numbers come from `RandomState`, whose stream is the same in every NumPy.
"""

import csv
import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.cli import main
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from al_lightning.labels import People
from al_lightning.selection import COD, Margin

PROJECT = Path("project")
LEDGER = PROJECT / "ledger.sqlite"
CLASSES = ["red", "green", "blue"]
BUDGETS, EPOCHS = (12, 20, 28), 2

NUMBERS = np.arange(60) % 3
POINTS = (np.random.RandomState(0).randn(60, 4) + 2 * np.eye(4)[NUMBERS]).astype(np.float32)
NAMES = [CLASSES[number] for number in NUMBERS]
VALUES = np.stack([POINTS[:, 0] - POINTS[:, 1], POINTS[:, 2] / 3], 1)
GIVEN = {position: NAMES[position] for position in (3, 7, 11)}


class Model(pl.LightningModule):
    def __init__(self, inputs, outputs, loss=F.cross_entropy):
        super().__init__()
        self.net = nn.Sequential(
            nn.Flatten(), nn.Linear(inputs, 5), nn.Tanh(), nn.Linear(5, outputs)
        )
        self.loss, self.steps = loss, 0
        random = np.random.RandomState(1)
        for parameter in self.parameters():
            parameter.data.copy_(torch.from_numpy(0.3 * random.randn(*parameter.shape)))

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch, batch_idx):
        self.steps += 1
        return self.loss(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)


class Oracle:
    """Looks its answers up, and remembers what it was asked."""

    def __init__(self, answers):
        self.answers, self.asked = answers, []

    def __call__(self, ids):
        self.asked += ids
        return [self.answers[each] for each in ids]


class Run(NamedTuple):
    loop: Acquisition
    model: Model
    data: PoolDataModule

    @property
    def asked(self):
        return self.loop.oracle.asked

    @property
    def weights(self):
        return {name: value.tolist() for name, value in self.model.state_dict().items()}


def _fit(loop, model, data, callbacks=(), ckpt_path=None):
    trainer = pl.Trainer(
        accelerator="cpu",
        max_epochs=-1,
        callbacks=[loop, *callbacks],
        logger=False,
        enable_checkpointing=bool(callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, datamodule=data, ckpt_path=ckpt_path)
    return Run(loop, model, data)


def _points(**options):
    # Whole batches, so that the weights do not depend on the order in which torch shuffles.
    return PoolDataModule(TensorDataset(torch.from_numpy(POINTS)), batch_size=64, **options)


def named(budgets=BUDGETS, oracle=None, **options):
    oracle = oracle or Oracle(NAMES)
    loop = Acquisition(COD(), budgets, EPOCHS, oracle=oracle, ledger=LEDGER, validation=0.25)
    return _fit(loop, Model(4, 3), _points(classes=CLASSES, labeled=GIVEN), **options)


def unnamed(budgets=BUDGETS):
    loop = Acquisition(Margin(), budgets, EPOCHS, oracle=Oracle(NUMBERS), ledger=LEDGER)
    return _fit(loop, Model(4, 3), _points())


def regression(budgets=BUDGETS):
    loop = Acquisition(COD(), budgets, EPOCHS, oracle=Oracle(VALUES), ledger=LEDGER)
    return _fit(loop, Model(4, 2, F.mse_loss), _points(task="regression"))


def people_on_points(budgets=BUDGETS):
    loop = Acquisition(Margin(), budgets, EPOCHS, oracle=People(PROJECT))
    return _fit(loop, Model(4, 3), _points(classes=CLASSES))


def people_on_images(budgets=BUDGETS):
    loop = Acquisition(Margin(), budgets, EPOCHS, oracle=People(PROJECT), validation=0.25)
    data = ImageFolderDataModule("images", classes=CLASSES, image_size=8)
    return _fit(loop, Model(3 * 8 * 8, 3), data)


def command(*arguments, project=PROJECT):
    """What `al-lightning` prints."""
    with redirect_stdout(printed := io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")):
        main([*map(str, arguments), "--project", str(project)])
    printed.seek(0)
    return printed.read()


# What people do between the runs.


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"), newline="")))


def read_sheet(path):
    return rows_of(Path(path).read_text("utf-8"))


def save_sheet(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def sheet(path, labels):
    return save_sheet(path, [{"sample_id": each, "label": label} for each, label in labels.items()])


def requested():
    return [row["sample_id"] for row in read_sheet(PROJECT / "request.csv")]


def colour_of(name):
    with Image.open(Path("images", name)) as image:
        return CLASSES[np.asarray(image).mean((0, 1)).argmax()]


def annotation(label):
    """As Label Studio exports it; with no label, of a task that was skipped."""
    choice = {"from_name": "label", "to_name": "image", "type": "choices"}
    result = [choice | {"value": {"choices": [label]}}] if label else []
    return {"was_cancelled": not label, "result": result}
