"""The schedule: what each cycle buys, restarts and records, and why a run ends."""

import csv
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import TensorDataset
from torchmetrics.classification import MulticlassRecall

from al_lightning.callbacks import Acquisition, Plateau, Target
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import TOD, Supervised
from al_lightning.selection import COD, Margin
from tests import toy


def test_cycles_take_4_8_and_12_steps():
    loop = Acquisition(Margin(), [10, 20, 30], 2)
    trainer = toy.trainer(loop, logger=pl.loggers.CSVLogger("logs"))
    trainer.fit(Supervised(toy.network()), datamodule=toy.pool(test=toy.held_out()))
    with Path(trainer.logger.log_dir, "metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["cycle/labels"]]
    assert [(int(row["step"]), float(row["cycle/labels"])) for row in rows] == [
        (4, 10),
        (12, 20),
        (24, 30),
    ]
    logged = [float(row["cycle/test_accuracy"]) for row in rows]
    assert logged == [record["metrics"]["test_accuracy"] for record in loop.history]


def test_a_budget_of_25_buys_10_10_and_5_and_says_why_it_ended():
    oracle = toy.Oracle()
    loop, _, data = toy.run(budgets=[10, 20, 25], oracle=oracle)
    assert [len(call) for call in oracle.calls] == [10, 10, 5]
    assert oracle.calls == toy.picks(loop)
    assert data.pool.labeled.tolist() == sorted(oracle.asked)
    assert data.pool.labeled.dtype == torch.int64
    assert "last budget" in loop.stop_reason


@pytest.mark.parametrize(("given", "bought"), [(4, [6, 10]), (10, [10])])
def test_labels_already_in_the_pool_count(given, bought):
    oracle = toy.Oracle()
    toy.run(budgets=[10, 20], data=toy.pool(labeled=range(given)), oracle=oracle)
    assert [len(call) for call in oracle.calls] == bought
    assert min(oracle.asked) >= given


def test_the_whole_pool_can_be_bought():
    _, _, data = toy.run(COD(), [10, 20, 21], TOD(toy.network()), toy.pool(21))
    assert len(data.pool.unlabeled) == 0


@pytest.mark.parametrize("reset", [False, True])
def test_weights_continue_unless_reset(reset):
    class Watcher(pl.Callback):
        def on_train_epoch_start(self, trainer, module):
            fresh.append(toy.same_weights(module.net, toy.network()))

    fresh, loop = [], Acquisition(Margin(), [10, 20], 2, reset_weights=reset)
    toy.trainer(loop, Watcher()).fit(toy.users_module(), datamodule=toy.pool())
    assert fresh == [True, False, reset, False]


@pytest.mark.parametrize("on_train_epoch_end", [True, False])
@pytest.mark.parametrize(("min_epochs", "epochs"), [(None, 3), (4, 4)])
def test_an_early_stop_ends_the_cycle_and_each_has_a_best_checkpoint(
    lightning, on_train_epoch_end, min_epochs, epochs
):
    class EverWorse(type(toy.users_module(lightning))):
        def validation_step(self, batch, batch_idx):
            self.log("val_loss", float(self.current_epoch))

    stopper = lightning.callbacks.EarlyStopping(
        "val_loss", patience=2, check_on_train_epoch_end=on_train_epoch_end
    )
    saver = lightning.callbacks.ModelCheckpoint("best", "{epoch}", monitor="val_loss")
    loop = Acquisition(Margin(), [10, 20, 30], 8, reset_weights=True)
    trainer = toy.trainer(loop, stopper, saver, lightning=lightning, min_epochs=min_epochs)
    trainer.fit(EverWorse(), datamodule=toy.pool(val=toy.held_out()))
    assert [record["epochs"] for record in loop.history] == [epochs] * 3
    assert {path.stem for path in Path("best").iterdir()} == {
        f"epoch={cycle * epochs}" for cycle in range(3)
    }


def test_a_target_stops_the_run_before_more_is_bought():
    oracle, data = toy.Oracle(), toy.pool(val=toy.held_out())
    loop, _, _ = toy.run(data=data, epochs=10, oracle=oracle, stop=Target(0.5))
    assert len(oracle.asked) == 10
    assert "meets the target" in loop.stop_reason


@pytest.mark.parametrize(
    ("rule", "values", "stops"),
    [
        (Plateau(2), [0.5, 0.6, 0.6], False),
        (Plateau(2), [0.5, 0.6, 0.6, 0.55], True),
        (Plateau(2, min_delta=0.2), [0.5, 0.6, 0.65], True),
        (Plateau(1, monitor="val_loss"), [0.5, 0.4], False),
        (Target(0.3, monitor="val_rmse"), [0.4], False),
        (Target(0.3, monitor="val_rmse"), [0.3], True),
    ],
)
def test_stop_rules(rule, values, stops):
    assert bool(rule([{"metrics": {rule.monitor: value}} for value in values])) == stops


def test_a_stop_from_outside_buys_nothing_more():
    class Stopper(pl.Callback):
        def on_train_epoch_end(self, trainer, module):
            trainer.should_stop = trainer.current_epoch == 1

    oracle = toy.Oracle()
    loop = Acquisition(Margin(), [10, 20], 2, oracle=oracle)
    toy.trainer(loop, Stopper()).fit(toy.users_module(), datamodule=toy.pool())
    assert len(oracle.asked) == 10
    assert "Trainer stopped it" in loop.stop_reason


def test_own_metrics_replace_the_default_ones():
    recall = MulticlassRecall(toy.CLASSES, average=None)
    loop, module, _ = toy.run(data=toy.pool(test=toy.held_out()), metrics=recall)
    x, y = toy.held_out().tensors
    expected = (module.eval()(x).argmax(1)[y == 2] == 2).float().mean()
    assert loop.history[-1]["metrics"]["test_MulticlassRecall_2"] == pytest.approx(float(expected))


@pytest.mark.parametrize("build", [lambda: TOD(toy.network()), toy.users_module])
def test_scrambling_labels_not_yet_bought_changes_neither_weights_nor_picks(build):
    loop, module, data = toy.run(COD(), module=build())
    x, y = toy.blobs()

    class Scrambled(TensorDataset):
        """Wrong until the very request that buys the sample."""

        def __getitem__(self, row):
            requests = again.ledger_path and again._run._round.ledger.requests()
            bought = requests and any(row in request.samples for request in requests.values())
            return x[row], y[row] if bought else (y[row] + 1 + row % 2) % toy.CLASSES

    again, other = Acquisition(COD(), [10, 20, 30], 2), build()
    toy.trainer(again).fit(other, datamodule=PoolDataModule(Scrambled(x, y), batch_size=5))
    assert toy.picks(again) == toy.picks(loop)
    assert toy.same_weights(other, module)

    y[data.pool.labeled[0]] = (y[data.pool.labeled[0]] + 1) % toy.CLASSES
    _, changed, _ = toy.run(
        COD(), module=build(), data=PoolDataModule(TensorDataset(x, y), batch_size=5)
    )
    assert not toy.same_weights(changed, module), "a bought label must matter"


def test_the_seed_decides_the_picks_and_global_randomness_is_left_alone():
    before = torch.get_rng_state()
    first, same, other = (toy.picks(toy.run(seed=seed)[0]) for seed in (0, 0, 1))
    assert first == same != other
    assert torch.equal(torch.get_rng_state(), before)


def test_the_trainer_is_handed_back_unchanged():
    trainer = toy.trainer(Acquisition(Margin(), [10, 20], 1), max_epochs=50)
    trainer.fit(toy.users_module(), datamodule=toy.pool())
    assert trainer.max_epochs == 50
    assert "setup_optimizers" not in vars(trainer.strategy)
    assert "on_advance_end" not in vars(trainer.fit_loop)
