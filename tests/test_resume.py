"""A run that dies at any point goes on with no label lost or bought twice."""

import os
import signal
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch

from al_lightning.callbacks import Acquisition
from al_lightning.core import internals
from al_lightning.labels import Ledger, LedgerError
from al_lightning.labels.oracle import OracleCall
from al_lightning.labels.round import Round
from al_lightning.methods import TOD
from al_lightning.selection import COD
from tests import toy
from tests.processes import in_process

BUDGETS = [10, 20, 30, 40]


def _jitter(x):
    return x + 0.1 * torch.randn_like(x)


def _script(phase=None, occurrence=0):
    """A user's script, killed the given time that it reaches a phase."""
    reached = []

    def reach(name):
        reached.append(name)
        if name == phase and reached.count(name) == occurrence:
            os.kill(os.getpid(), signal.SIGKILL)

    def oracle(ids):
        reach("asking")
        with Path("paid").open("a") as file:
            print(*ids, file=file)
        return toy.Oracle()(ids)

    def then_reach(owner, method, name):
        original = getattr(owner, method)
        setattr(owner, method, lambda *a, **k: (original(*a, **k), reach(name))[0])

    def predict(module, inputs):
        reach("predicting")
        return module(inputs)

    then_reach(Round, "request", "requested")
    then_reach(Round, "collect", "recorded")
    then_reach(OracleCall, "__call__", "recorded")
    then_reach(internals, "whole_checkpoint", "saving")
    then_reach(TOD, "losses", "training")
    then_reach(TOD, "configure_optimizers", "restarted")
    module = TOD(toy.network(), lr=0.02)
    data = toy.pool(test=toy.held_out(5), train_transform=_jitter, steps_per_epoch=3)
    loop = Acquisition(COD(), BUDGETS, 2, oracle=oracle, predict=predict, ledger="labels.db")
    trainer = toy.trainer(loop, enable_checkpointing=False)
    trainer.fit(module, datamodule=data)
    history = [{**record, "seconds": None} for record in loop.history]
    return history, module.state_dict(), trainer.global_step


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("unbroken"))
        return in_process(_script)


@pytest.mark.parametrize(
    ("phase", "occurrence"),
    [
        ("recorded", 1),  # the ledger exists, and nothing is picked yet
        ("asking", 1),
        ("recorded", 2),  # the first labels are in, and there is no checkpoint
        ("training", 4),
        ("predicting", 3),  # the first evaluation
        ("saving", 1),
        ("predicting", 10),  # the first scoring pass
        ("training", 10),
        ("saving", 2),
        ("predicting", 30),
        ("requested", 3),
        ("asking", 3),
        ("recorded", 4),
        ("restarted", 3),
        ("saving", 4),
    ],
)
def test_sigkill_in_each_phase_ends_as_the_unbroken_run(phase, occurrence, unbroken):
    assert in_process(_script, phase, occurrence) == -signal.SIGKILL
    history, weights, steps = in_process(_script)
    assert (history, steps) == (unbroken[0], unbroken[2])
    assert toy.same_weights(weights, unbroken[1])
    paid = [int(each) for each in Path("paid").read_text().split()]
    assert paid == [each for record in history for each in record["picks"]]
    assert list(Ledger("labels.db").labels()) == paid


def _fit(saver, path=None, workers=0, **options):
    oracle, module = toy.Oracle(), toy.users_module()
    data = toy.pool(val=toy.held_out(5), train_transform=_jitter, num_workers=workers)
    loop = Acquisition(COD(), BUDGETS[:3], 2, oracle=oracle, **options)
    trainer = toy.trainer(loop, saver, max_epochs=6)
    trainer.fit(module, datamodule=data, ckpt_path=path)
    assert trainer.global_step == 24
    return loop, module, oracle


@pytest.mark.filterwarnings(
    "ignore:.*(resuming from a checkpoint|COD measures|dirpath has changed)"
)
@pytest.mark.parametrize(
    ("when", "options"),
    [
        ({}, {}),
        ({}, {"workers": 1}),
        ({}, {"reset_weights": True}),
        ({"save_on_train_epoch_end": False}, {}),
        ({"every_n_train_steps": 2}, {}),
    ],
)
def test_any_of_the_users_checkpoints_resumes(when, options):
    def saver(folder):
        return pl.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)

    loop, module, _ = _fit(saver("saved"), **options)
    paths = list(Path("saved").iterdir())
    assert len(paths) >= 6
    for path in paths:
        resumed, other, oracle = _fit(saver("again"), path, **options)
        assert oracle.calls == []
        assert toy.picks(resumed) == toy.picks(loop)
        assert [record["epochs"] for record in resumed.history] == [2, 2, 2]
        step = int(path.stem.removeprefix("step="))
        if step in (4, 12, 24) or not when:
            assert toy.same_weights(other, module), step


def test_a_finished_run_trains_no_more_until_its_budgets_grow():
    _, trained, _ = toy.run(COD(), BUDGETS[:2], toy.users_module(), ledger="labels.db")
    again, module, data = toy.run(COD(), BUDGETS[:2], toy.users_module(), ledger="labels.db")
    assert module.seen == []
    assert toy.same_weights(module, trained)
    assert (len(again.history), len(data.pool.labeled)) == (2, 20)

    _, extended, _ = toy.run(COD(), BUDGETS, toy.users_module(), ledger="labels.db")
    assert toy.same_weights(extended, toy.run(COD(), BUDGETS, toy.users_module())[1])


def test_a_correction_in_the_ledger_reaches_training():
    loop, _, data = toy.run(budgets=[10], ledger="labels.db")
    sample = toy.picks(loop)[0][0]
    corrected = (data.pool.labels[sample] + 1) % toy.CLASSES
    Ledger("labels.db").record({sample: corrected}, 1, "review")
    _, _, data = toy.run(budgets=[10, 20], ledger="labels.db")
    assert (data.pool.labels[sample], data.pool.cycles[sample]) == (corrected, 0)


def test_a_checkpoint_needs_its_own_ledger():
    saver = pl.callbacks.ModelCheckpoint("saved")
    _fit(saver, ledger="first.db")
    _fit(pl.callbacks.ModelCheckpoint("other"), ledger="second.db")
    Path("first.db").rename("moved.db")
    for ledger, message in [(None, "there is none at"), ("second.db", "different runs")]:
        with pytest.raises(LedgerError, match=message):
            _fit(pl.callbacks.ModelCheckpoint("saved"), saver.best_model_path, ledger=ledger)
    assert len(_fit(saver, saver.best_model_path, ledger="moved.db")[0].history) == 3


def test_a_checkpoint_of_ordinary_training_starts_a_whole_run():
    trainer = toy.trainer(max_epochs=3)
    trainer.fit(toy.users_module(), datamodule=toy.pool(labeled=range(10)))
    loop, module = Acquisition(COD(), [10, 20], 2), toy.users_module()
    path = trainer.checkpoint_callback.best_model_path
    toy.trainer(loop).fit(module, datamodule=toy.pool(), ckpt_path=path)
    assert len(module.seen) == 4 + 8


def test_testing_an_earlier_checkpoint_leaves_the_history_alone():
    loop, data = Acquisition(COD(), [10, 20], 2), toy.pool(test=toy.held_out())
    trainer = toy.trainer(loop)
    trainer.fit(TOD(toy.network()), datamodule=data)
    trainer.test(datamodule=data, ckpt_path="best", verbose=False)
    assert len(loop.history) == 2
