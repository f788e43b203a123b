"""A small problem, and a user's own module for it."""

import pytorch_lightning as pl
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from al_lightning.selection import Margin

WIDTH, CLASSES = 6, 3
REQUIRED = {
    "ORCA": {"seen_classes": 3, "total_classes": 4, "encoder_rate": 1},
    "TQS": {"num_classes": 3, "encoder_rate": 1},
    "USLT": {"encoder_rate": 1},
}
"""What some methods need besides a network, to be built and to train it from scratch."""


def blobs(size=101, seed=0):
    generator = torch.Generator().manual_seed(seed)
    y = torch.randint(CLASSES, (size,), generator=generator)
    return torch.randn(size, WIDTH, generator=generator) + 2 * F.one_hot(y, WIDTH), y


def pool(size=101, **options):
    return PoolDataModule(TensorDataset(*blobs(size)), **{"batch_size": 5} | options)


def held_out(size=41):
    return TensorDataset(*blobs(size, seed=1))


def network(outputs=CLASSES, seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        layers = [nn.Linear(WIDTH, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2)]
        return nn.Sequential(*layers, nn.Linear(16, outputs))


def users_module(lightning=pl):
    class Classifier(lightning.LightningModule):
        """Knows nothing of active learning."""

        def __init__(self):
            super().__init__()
            self.net = network()
            self.seen, self.rates = [], []

        def forward(self, x):
            return self.net(x)

        def training_step(self, batch, batch_idx):
            x, y = batch
            self.seen.append((self.current_epoch, x, y))
            self.rates.append(self.optimizers().param_groups[0]["lr"])
            loss = F.cross_entropy(self(x), y)
            self.log("loss", loss)
            return loss

        def validation_step(self, batch, batch_idx):
            x, y = batch
            self.log("val_loss", F.cross_entropy(self(x), y), sync_dist=True)

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)
            steps = self.trainer.estimated_stepping_batches
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=steps)
            return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    return Classifier()


def trainer(*callbacks, lightning=pl, **options):
    quiet = {
        "accelerator": "cpu",
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "max_epochs": -1,
    }
    return lightning.Trainer(callbacks=list(callbacks), **quiet | options)


def run(selector=None, budgets=(10, 20, 30), module=None, data=None, epochs=2, **options):
    """Fit with defaults for whatever is not given, and return (loop, module, data)."""
    loop = Acquisition(selector or Margin(), budgets, epochs, **options)
    module, data = module or Supervised(network(), lr=0.02), data or pool()
    trainer(loop).fit(module, datamodule=data)
    return loop, module, data


def picks(loop):
    return [record["picks"] for record in loop.history]


def same_weights(first, second):
    first, second = (
        each if isinstance(each, dict) else each.state_dict() for each in (first, second)
    )
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


class Oracle:
    """Answers truthfully, and remembers what it was asked."""

    def __init__(self):
        self.labels, self.calls = blobs()[1].tolist(), []

    def __call__(self, ids):
        self.calls.append(ids)
        return [self.labels[each] for each in ids]

    @property
    def asked(self):
        return [each for call in self.calls for each in call]
