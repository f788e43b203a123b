"""Each fault is named, as early as it can be known, and costs no label."""

import pytest
import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from al_lightning.callbacks import Acquisition, Plateau, Target
from al_lightning.core.selector import Selector
from al_lightning.datamodules import PoolDataModule
from al_lightning.labels import Ledger, OracleError
from al_lightning.methods import TOD, Supervised
from al_lightning.selection import BALD, COD, EMAOD, Margin
from tests import toy


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Acquisition(Margin(), [10, 10]), "rise"),
        (lambda: Acquisition(Margin(), [-1, 10]), "from 0 or more"),
        (lambda: Acquisition(Margin(), []), "rise"),
        (lambda: Acquisition(Margin(), [0.1, 0.2]), "whole numbers"),
        (lambda: Acquisition(Margin(), 10), "list"),
        (lambda: Acquisition(Margin, [10]), "Expected a selector"),
        (lambda: Acquisition(Margin(), [10], 0), "epochs_per_cycle"),
        (lambda: Acquisition(Margin(), [10], first=COD()), "two trained snapshots"),
        (lambda: Acquisition(Margin(), [10], oracle=[1, 2]), "function"),
        (lambda: Plateau(monitor="test_accuracy"), "test set"),
        (lambda: toy.pool(labeled=[101]), "not among 101"),
        (lambda: toy.pool(labeled=[-1]), "not among 101"),
        (lambda: toy.pool(labeled=torch.ones(101, dtype=torch.bool)), "positions"),
        (lambda: toy.pool(batch_size=0), "positive"),
        (lambda: toy.pool(task="ranking"), "Unknown task"),
        (lambda: PoolDataModule([]), "empty"),
        (lambda: PoolDataModule(DataLoader([1])), "map-style"),
        (lambda: PoolDataModule([torch.ones(2)], labeled=[0]), "no targets"),
        (lambda: PoolDataModule([{"x": 1, "y": 0, "label": 0}]), "target_key"),
        (lambda: TOD("resnet18"), "nn.Module"),
    ],
)
def test_refused_on_construction(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


class NeedsFeatures(Selector):
    needs = ("features",)

    def pick(self, scan, count, generator):
        return torch.zeros(count)


class NoForward(type(toy.users_module())):
    forward = pl.LightningModule.forward


def _convolutional():
    return Supervised(nn.Sequential(nn.Unflatten(1, (6, 1)), nn.Conv1d(6, 3, 1), nn.Flatten()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trainer": {"max_epochs": 3}}, "max_epochs=3 would end the run early"),
        ({"trainer": {"max_steps": 1000}}, "max_steps"),
        ({"trainer": {"min_epochs": 3}}, "min_epochs"),
        ({"trainer": {"fast_dev_run": True}}, "fast_dev_run"),
        ({"trainer": {"limit_train_batches": 0}}, "limit_train_batches"),
        ({"data": lambda: toy.pool(15)}, "exceeds the pool of 15"),
        ({"data": lambda: toy.pool(labeled=range(11))}, "already has 11 labels"),
        ({"data": lambda: toy.pool(classes=list("abcd"))}, "4 classes, but the module gives 3"),
        ({"data": lambda: pl.LightningDataModule.from_datasets(toy.held_out())}, "from_datamodule"),
        ({"data": lambda: toy.pool(test=TensorDataset(*[torch.rand(4, 6)] * 2))}, "task="),
        ({"selector": EMAOD()}, "EMAOD needs teacher_logits"),
        ({"selector": BALD(), "module": _convolutional}, "no dropout"),
        ({"selector": NeedsFeatures(), "module": _convolutional}, "no linear layer"),
        ({"module": NoForward}, r"predict=lambda module, x: module.net\(x\)"),
        ({"module": lambda: Supervised(toy.network().append(nn.Softmax(1)))}, "its last softmax"),
        ({"module": lambda: Supervised(toy.network(outputs=1))}, "task='binary'"),
        ({"module": lambda: Supervised(toy.network(), task="regression")}, "class probabilities"),
        ({"loop": {"features": "fc"}}, "no layer 'fc'"),
        ({"loop": {"features": torch.ones(5, 2)}}, r"shape \(101, width\)"),
        ({"loop": {"features": torch.full((101, 2), torch.nan)}}, "NaN"),
        ({"loop": {"stop": Target(0.9)}}, "needs a val= set"),
    ],
)
def test_refused_before_a_label_is_bought(changes, message):
    oracle, selector = toy.Oracle(), changes.get("selector", Margin())
    loop = Acquisition(selector, [10, 20], 2, oracle=oracle, **changes.get("loop", {}))
    module, data = changes.get("module", toy.users_module)(), changes.get("data", toy.pool)()
    with pytest.raises((TypeError, ValueError), match=message):
        toy.trainer(loop, **changes.get("trainer", {})).fit(module, datamodule=data)
    assert oracle.calls == []


def test_a_pool_without_targets_needs_an_oracle():
    with pytest.raises(ValueError, match="needs an oracle"):
        toy.run(data=PoolDataModule(TensorDataset(toy.blobs()[0])))


def test_nan_scores_name_their_samples_and_buy_nothing():
    x, y = toy.blobs()
    x[77, 0] = torch.nan
    data, oracle = PoolDataModule(TensorDataset(x, y), labeled=range(10)), toy.Oracle()
    with pytest.raises(ValueError, match="samples 77 are NaN"):
        toy.run(data=data, oracle=oracle)
    assert oracle.calls == []


def test_a_selector_that_repeats_itself_buys_nothing():
    oracle = toy.Oracle()
    with pytest.raises(ValueError, match="NeedsFeatures must pick 10 distinct"):
        toy.run(NeedsFeatures(), oracle=oracle)
    assert len(oracle.calls) == 1


def _fails_after_four(labels):
    yield from labels[:4]
    raise ConnectionError("the line dropped")


@pytest.mark.parametrize(
    ("spoil", "message", "usable"),
    [
        (lambda labels: 1 / 0, "raised ZeroDivisionError", 0),
        (_fails_after_four, "raised ConnectionError: the line dropped", 4),
        (lambda labels: labels[:-1], "returned 9 labels for 10 samples", 0),
        (lambda labels: None, "returned 1 labels for 10 samples", 0),
        (lambda labels: [3, *labels[1:]], "unknown class 3", 9),
        (lambda labels: [-1, *labels[1:]], "unknown class -1", 9),
        (lambda labels: ["cat", *labels[1:]], "'cat' is a class name", 9),
        (lambda labels: [0.5, None, *labels[2:]], "0.5 is not a class number", 8),
    ],
)
def test_a_faulty_oracle_loses_nothing(spoil, message, usable):
    truth = toy.Oracle()
    loop = Acquisition(
        Margin(), [10, 20, 30], 2, oracle=lambda ids: (spoil if truth.calls else list)(truth(ids))
    )
    with pytest.raises(OracleError, match=message) as failure:
        toy.trainer(loop).fit(Supervised(toy.network(), lr=0.02), datamodule=toy.pool())
    ledger = Ledger(loop.ledger_path)
    assert str(ledger.path) in str(failure.value)
    assert len(ledger.labels()) == 10 + usable
    assert bool(ledger.rejected()) == ("raised" not in message)

    mended = toy.Oracle()
    resumed, _, _ = toy.run(oracle=mended, ledger=ledger.path)
    assert [len(call) for call in mended.calls] == [10 - usable, 10]
    assert toy.picks(resumed) == toy.picks(toy.run()[0])


def test_a_mapping_with_gaps_keeps_its_answers():
    with pytest.raises(OracleError, match="7 usable labels of 10: it gave no label for"):
        toy.run(oracle=lambda ids: dict.fromkeys(ids[:7], 0), ledger="labels.db")
    assert len(Ledger("labels.db").labels()) == 7


def test_small_requests_are_stored_one_by_one():
    def oracle(ids):
        stored.append(len(Ledger("labels.db").labels()))
        return torch.zeros(len(ids), dtype=torch.int64)

    stored = []
    toy.run(budgets=[10], oracle=oracle, oracle_batch_size=4, ledger="labels.db")
    assert stored == [0, 4, 8]
