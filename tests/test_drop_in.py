"""A module that knows nothing of us, with only the datamodule and the callback added."""

import math
from collections import Counter

import pytest
import pytorch_lightning as pl
import torch
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import TOD
from al_lightning.selection import BALD, COD, Entropy, Margin, Random
from tests import toy


@pytest.mark.parametrize(
    ("flags", "loader"),
    [
        ({}, {}),
        ({"max_epochs": None}, {}),
        ({"precision": "bf16-mixed"}, {}),
        ({"precision": "bf16-true"}, {}),
        ({"precision": "64-true"}, {}),
        ({"accumulate_grad_batches": 3}, {}),
        ({"precision": "bf16-mixed", "accumulate_grad_batches": 2}, {"num_workers": 1}),
    ],
)
def test_every_cycle_trains_on_all_its_labels_with_a_fresh_schedule(lightning, flags, loader):
    module = toy.users_module(lightning)
    data = toy.pool(val=toy.held_out(), test=toy.held_out(), persistent_workers=True, **loader)
    loop = Acquisition(COD(), budgets=[10, 20, 30], epochs_per_cycle=2)
    trainer = toy.trainer(loop, lightning=lightning, **flags)
    trainer.fit(module, datamodule=data)

    x, y = toy.blobs()
    for epoch in range(6):
        rows = ((data.pool.cycles >= 0) & (data.pool.cycles <= epoch // 2)).nonzero().flatten()
        inputs, labels = (torch.cat([s[i] for s in module.seen if s[0] == epoch]) for i in (1, 2))
        nearest = torch.cdist(inputs.float(), x).argmin(1)
        assert nearest.sort().values.tolist() == rows.tolist()
        assert torch.equal(labels, y[nearest])
    accumulated = flags.get("accumulate_grad_batches", 1)
    assert trainer.global_step == sum(2 * math.ceil(n / accumulated) for n in (2, 4, 6))
    if accumulated == 1:
        assert [module.rates[last] for last in (3, 11, 23)] == pytest.approx([4e-7] * 3)
        assert module.rates[4] == module.rates[12] == pytest.approx(0.1 / 25)
    assert [record["labels"] for record in loop.history] == [10, 20, 30]
    assert len({record["metrics"]["val_loss"] for record in loop.history}) == 3


def test_our_own_modules_fit_test_and_reload_under_either_name(lightning):
    data, module = toy.pool(test=toy.held_out()), TOD(toy.network(), lr=0.02)
    loop = Acquisition(COD(), [10, 30], 2)
    trainer = toy.trainer(loop, lightning=lightning)
    trainer.fit(module, datamodule=data)
    (tested,) = trainer.test(module, datamodule=data, verbose=False)
    assert tested["test_accuracy"] == loop.history[-1]["metrics"]["test_accuracy"] > 0.7
    path = trainer.checkpoint_callback.best_model_path
    assert toy.same_weights(TOD.load_from_checkpoint(path, network=toy.network(seed=1)), module)


def test_scoring_leaves_modes_statistics_and_the_trainer_as_they_were():
    class Watcher(pl.Callback):
        checked = 0

        def on_train_epoch_end(self, trainer, module):
            self.buffers = [each.clone() for each in module.buffers()]

        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch:
                assert all(map(torch.equal, self.buffers, module.buffers()))
                assert [layer.training for layer in module.net] == [True, True, True, False, True]
                assert trainer.training
                self.checked += 1

    module, watcher = toy.users_module(), Watcher()
    module.net[3].eval()
    loop = Acquisition(BALD(passes=3), [10, 20, 30], 1)
    toy.trainer(loop, watcher).fit(module, datamodule=toy.pool())
    assert watcher.checked == 2


@pytest.mark.filterwarnings("ignore:You have overridden")
def test_the_modules_transfer_hooks_prepare_the_pool_without_augmenting_it():
    class Hooked(type(toy.users_module())):
        def on_before_batch_transfer(self, batch, dataloader_idx):
            return batch[0] * 2, batch[1]

        def on_after_batch_transfer(self, batch, dataloader_idx):
            x, y = batch
            return x + 1 + self.trainer.training * torch.randn_like(x), y

    scored = []

    def predict(module, inputs):
        scored.append(inputs)
        return module(inputs)

    _, _, data = toy.run(budgets=[10, 20], module=Hooked(), predict=predict)
    assert torch.equal(torch.cat(scored[1:]), toy.blobs()[0][data.pool.cycles != 0] * 2 + 1)


def test_dict_batches_keep_their_shape_and_reach_forward_by_name():
    class ByName(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.keys = toy.network(), Counter()

        def forward(self, values, mask):
            return {"logits": self.net(values * mask)}

        def training_step(self, batch, batch_idx):
            self.keys.update(batch.keys())
            return F.cross_entropy(self(batch["values"], batch["mask"])["logits"], batch["labels"])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    items = [
        {"values": x, "mask": torch.ones(toy.WIDTH), "labels": int(y), "name": "n"}
        for x, y in zip(*toy.blobs(), strict=True)
    ]
    loop, module, _ = toy.run(module=ByName(), data=PoolDataModule(items, test=items))
    assert module.keys == dict.fromkeys(["values", "mask", "labels", "name"], 6)
    assert "test_accuracy" in loop.history[-1]["metrics"]


def test_a_dataset_without_targets_gets_them_from_the_oracle():
    x, y = toy.blobs()
    data, names = PoolDataModule(list(x), classes=["a", "b", "c"]), [" A", "b", 2]
    _, module, _ = toy.run(
        module=toy.users_module(), data=data, oracle=lambda ids: [names[y[i]] for i in ids]
    )
    _, inputs, labels = module.seen[-1]
    assert torch.equal(labels, y[torch.cdist(inputs, x).argmin(1)])
    assert len(labels) == 30


def test_the_oracles_labels_replace_the_datasets():
    _, module, _ = toy.run(module=toy.users_module(), oracle=lambda ids: [1] * len(ids))
    assert {int(label) for _, _, labels in module.seen for label in labels} == {1}


def test_manual_optimization_gets_new_optimizers_in_each_cycle():
    class Manual(type(toy.users_module())):
        def __init__(self):
            super().__init__()
            self.automatic_optimization, self.used = False, []

        def training_step(self, batch, batch_idx):
            self.used.append((optimizer := self.optimizers()).optimizer)
            optimizer.zero_grad()
            self.manual_backward(F.cross_entropy(self(batch[0]), batch[1]))
            optimizer.step()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    _, module, _ = toy.run(module=Manual())
    assert list(Counter(module.used).values()) == [4, 8, 12]


def test_a_single_logit_works_as_a_binary_task():
    class Binary(type(toy.users_module())):
        def forward(self, x):
            return self.net(x)[:, 0]

        def training_step(self, batch, batch_idx):
            return F.binary_cross_entropy_with_logits(self(batch[0]), batch[1])

    x, y = toy.blobs()
    dataset = TensorDataset(x, (y == 0).float())
    data = PoolDataModule(dataset, test=dataset, task="binary", batch_size=5)
    loop, _, _ = toy.run(Entropy(), module=Binary(), data=data)
    assert loop.history[-1]["metrics"]["test_accuracy"] > 0.8


@pytest.mark.parametrize("bar", ["TQDMProgressBar", "RichProgressBar"])
def test_scoring_works_beside_either_progress_bar(bar, capsys):
    pytest.importorskip("rich")
    loop = Acquisition(Margin(), [10, 20], 1, first=Random())
    trainer = toy.trainer(loop, getattr(pl.callbacks, bar)(), enable_progress_bar=True)
    trainer.fit(toy.users_module(), datamodule=toy.pool())
    assert len(loop.history) == 2
    assert ("Scoring" in capsys.readouterr().err) == (bar == "TQDMProgressBar")
