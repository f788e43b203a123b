"""Modules and datamodules that were written for one plain fit."""

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, EMAWeightAveraging, ModelPruning
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.labels import LedgerError
from al_lightning.selection import CoreSet, Margin
from tests import toy
from tests.trainer.matrix import VAL, Classifier
from tests.trainer.test_meanings import each_epoch, fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("labeled", [None, range(5)])
@pytest.mark.parametrize(
    "steps", [lambda t: t.estimated_stepping_batches, lambda t: t.datamodule.train_dataloader()]
)
def test_a_schedule_that_is_sized_in_setup_is_refused_before_buying(steps, labeled):
    class Early(Classifier):
        def setup(self, stage):
            steps(self.trainer)

    with pytest.raises(ValueError, match="Ask for it in configure_optimizers"):
        toy.run(module=Early(), data=toy.pool(labeled=labeled), oracle=(oracle := toy.Oracle()))
    assert oracle.calls == []


def test_setup_sees_the_epochs_of_one_cycle():
    class Early(Classifier):
        def setup(self, stage):
            self.epochs = self.trainer.max_epochs

    assert fit(module=Early(), epochs=3)[1].epochs == 3


def test_a_schedulers_frequency_counts_in_each_cycle():
    class OnPlateau(Classifier):
        def configure_optimizers(self):
            schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(super().configure_optimizers())
            config = {"scheduler": schedule, "monitor": "val_loss", "frequency": 2}
            return [schedule.optimizer], [config]

        def lr_scheduler_step(self, scheduler, metric):
            stepped.append(self.current_epoch)

    stepped = []
    fit(module=OnPlateau(), epochs=5, flags={"check_val_every_n_epoch": 2})
    assert stepped == [1, 3, 6, 8, 11, 13]


def keeping_its_optimizer(hook):
    class Manual(Classifier):
        def training_step(self, batch, batch_idx):
            self.kept.zero_grad()
            self.manual_backward(super().training_step(batch, batch_idx))
            self.kept.step()

    def keep(self):
        self.kept = self.optimizers()
        self.starts.append(self.current_epoch)

    setattr(Manual, hook, keep)
    module = Manual()
    module.automatic_optimization, module.starts = False, []
    return module


def test_on_train_start_runs_in_each_cycle():
    _, module = fit(module=keeping_its_optimizer("on_train_start"))
    assert module.starts == [0, 3, 6]
    assert toy.same_weights(module, fit(ledger="automatic.db")[1])


def test_the_optimizer_of_an_earlier_cycle_is_not_stepped_in_silence():
    with pytest.raises(RuntimeError, match="optimizer of an earlier cycle"):
        fit(module=keeping_its_optimizer("on_fit_start"))


@pytest.mark.parametrize("selector", [Margin, CoreSet])
def test_squeeze_survives_a_last_batch_of_one(selector):
    class Squeezing(Classifier):
        def forward(self, x):
            return self.head(self.backbone(x).squeeze())

    def picks(module):
        return toy.picks(toy.run(selector(), module=module, data=toy.pool(test=VAL))[0])

    assert picks(Squeezing()) == picks(Classifier())


def test_layers_that_setup_builds_may_change_between_runs():
    class Late(Classifier):
        def setup(self, stage):
            self.backbone, self.head = nn.Linear(toy.WIDTH, width), nn.Linear(width, 3)

    oracle = toy.Oracle()
    for width in (16, 32):
        _, module = fit(module=Late(), oracle=oracle)
        assert (module.steps[0], module.head.in_features, len(oracle.asked)) == (0, width, 30)


def test_a_cycle_that_stops_early_ends_with_a_validation():
    class Logging(Classifier):
        def on_train_epoch_end(self):
            self.log("flat", 1.0)

    epochs, watcher = each_epoch(lambda trainer: trainer.global_step, "on_validation_end")
    stop = EarlyStopping("flat", patience=2, check_on_train_epoch_end=True)
    flags = {"check_val_every_n_epoch": 2, "num_sanity_val_steps": 0}
    loop, module = fit(stop, watcher, module=Logging(), epochs=9, flags=flags)
    assert epochs == [4, 6, 14, 18, 30, 36]
    loss = F.cross_entropy(module.eval()(VAL.tensors[0]), VAL.tensors[1]).item()
    assert loop.history[-1]["metrics"]["val_loss"] == pytest.approx(loss)


@pytest.mark.parametrize(
    ("callbacks", "val", "refusal"),
    [
        (lambda: [EarlyStopping("val_accuracy")], VAL, "only what the module logs"),
        (lambda: [EarlyStopping("val_loss")], None, "needs a val= set"),
        (lambda: [EMAWeightAveraging(), ModelPruning("l1_unstructured")], VAL, "cannot average"),
    ],
)
def test_callbacks_that_would_fail_are_refused_before_buying(callbacks, val, refusal):
    loop = Acquisition(Margin(), [10, 20], oracle=(oracle := toy.Oracle()))
    with pytest.raises(ValueError, match=refusal):
        toy.trainer(loop, *callbacks()).fit(Classifier(), datamodule=toy.pool(val=val))
    assert oracle.calls == []


class SplitInEachSetup(pl.LightningDataModule):
    def __init__(self, permutation):
        super().__init__()
        self.permutation = permutation

    def setup(self, stage):
        (x, y), rows = toy.blobs(), self.permutation(101)
        self.train, self.test = (TensorDataset(x[each], y[each]) for each in (rows[:70], rows[70:]))

    def train_dataloader(self):
        return DataLoader(self.train, 5)

    def test_dataloader(self):
        return DataLoader(self.test, 5)


@pytest.mark.parametrize("permutation", [torch.randperm, np.random.permutation])
def test_a_split_into_copies_keeps_test_rows_out_of_the_pool(permutation):
    sets = PoolDataModule.from_datamodule(SplitInEachSetup(permutation)).datasets
    both = [*sets.splits.train, *sets.held_out["test"].dataset]
    assert len({x[0].item() for x, _ in both}) == 101


def test_a_rerun_on_another_split_is_refused_and_loses_nothing():
    def run(seed):
        torch.manual_seed(seed)
        data = PoolDataModule.from_datamodule(SplitInEachSetup(torch.randperm))
        return toy.run(module=Classifier(), data=data, ledger="labels.db")

    first = toy.picks(run(1)[0])
    with pytest.raises(LedgerError, match="split in another way"):
        run(2)
    loop, module, _ = run(1)
    assert (toy.picks(loop), module.steps) == (first, [])
