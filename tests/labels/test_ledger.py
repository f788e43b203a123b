import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.labels import Ledger, LedgerError, OracleError
from al_lightning.selection import Entropy, Margin
from tests import toy

whole_or_text = st.integers(0, 2**40) | st.text() | st.sampled_from(["007", "7", "NA", "'; --"])


@given(st.dictionaries(whole_or_text, whole_or_text | st.none()))
def test_ids_and_labels_come_back_with_their_types(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("ledger") / "labels.db"
    Ledger(path, create=True).record(labels, 0, "oracle")
    assert Ledger(path).labels() == labels


def test_arrays_keep_their_type_and_a_correction_keeps_the_past():
    ledger = Ledger("labels.db", create=True)
    ledger.record({0: torch.eye(2, dtype=torch.uint8), 1: "cat", 2: 2.5}, 0, "oracle")
    ledger.record({1: "dog"}, 3, "review")
    labels = ledger.labels()
    assert labels[0].dtype == np.uint8
    assert (labels[0].tolist(), labels[1], labels[2]) == ([[1, 0], [0, 1]], "dog", 2.5)
    assert [e[1:4] for e in ledger.entries() if e.sample == 1] == [
        ("cat", 0, "oracle"),
        ("dog", 3, "review"),
    ]


def test_other_files_are_refused_and_left_alone():
    Path("notes.txt").write_text("not a database, but long enough to be read as one" * 5)
    with closing(sqlite3.connect("other.db")) as db:
        db.execute("CREATE TABLE mine (x)")
    with closing(sqlite3.connect(Ledger("newer.db", create=True).path)) as db:
        db.execute("PRAGMA user_version = 99")
    for name, message in [
        ("notes.txt", "not a database"),
        ("other.db", "not an al_lightning ledger"),
        ("newer.db", "upgrade"),
    ]:
        before = Path(name).read_bytes()
        with pytest.raises(LedgerError, match=message):
            toy.run(ledger=name)
        assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"data": toy.pool(100)}, "another pool: it has 101 samples"),
        (lambda: {"data": PoolDataModule(TensorDataset(*toy.blobs(seed=5)))}, "another pool"),
        (lambda: {"seed": 1}, "another run, with seed 0, not 1"),
        (lambda: {"selector": Entropy()}, "selector Margin, not Entropy"),
        (lambda: {"budgets": [10, 25, 30]}, "budgets"),
        (lambda: {"module": toy.users_module()}, "module Supervised, not Classifier"),
    ],
)
def test_a_ledger_serves_one_pool_and_one_run(change, message):
    toy.run(ledger="labels.db")
    with pytest.raises(LedgerError, match=message):
        toy.run(ledger="labels.db", **change())
    assert len(Ledger("labels.db").labels()) == 30


def test_class_numbers_cannot_shift():
    toy.run(data=toy.pool(classes=["a", "b", "c"]), ledger="labels.db")
    assert set(Ledger("labels.db").labels().values()) == {"a", "b", "c"}
    with pytest.raises(LedgerError, match="numbers its classes"):
        toy.run(data=toy.pool(classes=["b", "a", "c"]), ledger="labels.db")


def test_a_new_experiment_inherits_nothing_by_default():
    oracles = toy.Oracle(), toy.Oracle()
    paths = {toy.run(oracle=oracle)[0].ledger_path for oracle in oracles}
    assert len(paths) == 2
    assert oracles[0].calls == oracles[1].calls


def test_labels_carry_over_to_a_new_run_on_request():
    old, _, _ = toy.run()
    oracle, data = toy.Oracle(), toy.pool(labeled=Ledger(old.ledger_path).labels())
    new, _, _ = toy.run(Entropy(), [30, 35], data=data, oracle=oracle)
    assert len(oracle.asked) == 5
    assert [e.source for e in Ledger(new.ledger_path).entries()] == ["given"] * 30 + ["oracle"] * 5


def test_rerunning_a_broken_paid_run_does_not_pay_again_by_accident():
    truth = toy.Oracle()
    with pytest.raises(OracleError):
        toy.run(oracle=lambda ids: [] if truth.calls else truth(ids))
    with pytest.raises(LedgerError, match="already paid for labels. To go on with it, pass ledger"):
        toy.run(oracle=truth)
    assert len(truth.calls) == 1


def test_fitting_the_same_objects_again_goes_on_after_a_failure():
    truth, module, data = toy.Oracle(), toy.users_module(), toy.pool()
    loop = Acquisition(
        Margin(), [10, 20, 30], 2, oracle=lambda ids: [] if truth.calls else truth(ids)
    )
    with pytest.raises(OracleError):
        toy.trainer(loop).fit(module, datamodule=data)
    loop.oracle = truth
    toy.trainer(loop).fit(module, datamodule=data)
    assert sorted(truth.asked) == data.pool.labeled.tolist()
    assert len(module.seen) == 4 + 8 + 12


def test_two_runs_cannot_share_a_ledger(monkeypatch):
    monkeypatch.setattr("al_lightning.callbacks.shared_round.LOCK_PATIENCE", 0)
    with FileLock("labels.db.lock"), pytest.raises(LedgerError, match="Another run is using"):
        toy.run(ledger="labels.db")


def test_commits_are_synced_as_a_power_cut_needs():
    with Ledger("labels.db", create=True).transaction(write=True) as db:
        pragmas = ("journal_mode", "synchronous", "fullfsync")
        assert [db.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas] == ["delete", 3, 1]


def test_the_ledgers_work_for_a_cycle_does_not_grow(monkeypatch):
    def counting(*arguments):
        db = connect(*arguments)
        db.set_progress_handler(lambda: steps.__setitem__(-1, steps[-1] + 1), 10)
        return db

    def oracle(ids):
        steps.append(0)
        return [0] * len(ids)

    steps, connect = [0], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", counting)
    data = toy.pool(3000, steps_per_epoch=1)
    toy.run(budgets=range(100, 3001, 100), data=data, epochs=1, oracle=oracle)
    assert steps[-2] < 1.25 * steps[3]
