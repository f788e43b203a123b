"""What the scoring pass hands to selectors."""

from copy import deepcopy

import pytest
import pytorch_lightning as pl
import torch

from al_lightning import select
from al_lightning.callbacks import Acquisition
from al_lightning.core.selector import Random, Selector
from al_lightning.methods import TOD
from al_lightning.selection import BALD, COD, EMAOD, Margin
from tests import toy


class Snapshots(pl.Callback):
    def __init__(self):
        self.networks = []

    def on_train_epoch_end(self, trainer, module):
        self.networks.append(deepcopy(module.network).eval())


class Spy(Selector):
    needs = ("features", "logits")

    def pick(self, scan, count, generator):
        self.scan = scan
        return Random().pick(scan, count, generator)


@pytest.mark.parametrize("kept_values", [2**27, 0])
def test_cod_picks_what_two_networks_would(kept_values, monkeypatch):
    monkeypatch.setattr("al_lightning.callbacks.scoring.MOST_KEPT_VALUES", kept_values)
    rows, snapshots, data = [], Snapshots(), toy.pool()

    def predict(module, inputs):
        rows.append(len(inputs))
        return module(inputs)

    loop = Acquisition(COD(), [10, 20, 30, 40], 1, predict=predict)
    toy.trainer(loop, snapshots).fit(TOD(toy.network(), lr=0.02), datamodule=data)

    logits = [network(toy.blobs()[0]) for network in snapshots.networks]
    for cycle in (2, 3):
        labeled = [each for picks in toy.picks(loop)[:cycle] for each in picks]
        now, before = logits[cycle - 1], logits[cycle - 2]
        expected = select(COD(), 10, logits=now, previous_logits=before, labeled=labeled)
        assert toy.picks(loop)[cycle] == expected.tolist()
    passes = 1 if kept_values else 2
    assert sum(rows[1:]) == 91 + passes * (81 + 71)


def test_candidates_limit_the_pass_and_cod_still_compares():
    rows = []

    def predict(module, inputs):
        rows.append(len(inputs))
        return module(inputs)

    toy.run(COD(), candidates=25, predict=predict)
    assert sum(rows[1:]) == 25 + 2 * 25


def test_features_are_the_input_of_the_last_linear_layer():
    snapshots, spy, data = Snapshots(), Spy(), toy.pool()
    loop = Acquisition(spy, [10, 20], 1)
    toy.trainer(loop, snapshots).fit(TOD(toy.network()), datamodule=data)
    x, y = toy.blobs()
    torch.testing.assert_close(spy.scan["features"], snapshots.networks[0][:-1](x))
    assert torch.equal(spy.scan.labeled, data.pool.cycles == 0)
    assert torch.equal(spy.scan.labels, y[spy.scan.labeled])


def test_features_can_be_a_named_layers_output_or_frozen():
    spy, x = Spy(), toy.blobs()[0]
    toy.run(spy, [10, 20], features="network.4")
    assert torch.equal(spy.scan["features"], spy.scan["logits"])
    toy.run(spy, [10, 20], features=x.double().numpy())
    assert torch.equal(spy.scan["features"], x)


def test_a_trained_module_can_pick_before_any_training():
    module = toy.users_module()
    expected = select(Margin(), 10, logits=deepcopy(module).eval()(toy.blobs()[0]))
    loop, _, _ = toy.run(budgets=[10], module=module, first=Margin())
    assert toy.picks(loop) == [expected.tolist()]


@pytest.mark.parametrize("selector", [BALD(), EMAOD()])
def test_picks_do_not_depend_on_the_scoring_batch_size(selector):
    runs = [
        toy.run(selector, module=TOD(toy.network()), data=toy.pool(eval_batch_size=size))[0]
        for size in (1, 64)
    ]
    assert toy.picks(runs[0]) == toy.picks(runs[1]) != toy.picks(toy.run(Random())[0])
