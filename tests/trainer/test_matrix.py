"""Each case runs three cycles and tells the truth, also when stopped; or it is refused at once."""

import inspect
import re
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from torch.nn import functional as F

from al_lightning.labels import Ledger
from tests import toy
from tests.processes import DDP, on_two_ranks
from tests.trainer import matrix
from tests.trainer.matrix import BUDGETS, TEST, VAL, script

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def listed(*tables):
    return {
        f"{name}-{number}{'*' * (table is matrix.ONLY_ON_TWO_RANKS)}": case
        for table in tables
        for name, cases in table.items()
        for number, case in enumerate(cases)
    }


CASES = listed(matrix.CALLBACKS, matrix.ARGUMENTS)
SHARED = {name: case for name, case in CASES.items() if case.two_ranks}
SHARED |= listed(matrix.ONLY_ON_TWO_RANKS)


class Interruption(pl.Callback):
    """Ends the script in the second cycle: by a crash, or as a time limit would."""

    def __init__(self, crashes):
        self.crashes = crashes

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        loop = next(each for each in trainer.callbacks if hasattr(each, "budgets"))
        stops_soon = trainer.early_stopping_callbacks  # and may never reach a second epoch
        if loop.cycle == 1 and (loop.epoch == 1 or stops_soon):
            if self.crashes:
                raise ConnectionError("the node is lost")
            trainer.should_stop = True


def outcome(loop, module, oracle):
    """What history says of the last cycle, and what is so."""
    module = module.eval().float()
    with torch.no_grad():
        accuracy = (module(TEST.tensors[0]).argmax(1) == TEST.tensors[1]).float().mean()
        loss = F.cross_entropy(module(VAL.tensors[0]), VAL.tensors[1])
    return {
        "labels": [record["labels"] for record in loop.history],
        "said": loop.history[-1]["metrics"],
        "accuracy": float(accuracy),
        "loss": float(loss),
        "asked": oracle.asked,
        "weights": dict(module.named_parameters()),
    }


def assert_true(found, case, ranks=1):
    assert found["labels"] == BUDGETS
    assert sorted(found["asked"]) == sorted(Ledger("labels.db").labels())
    assert len(found["asked"]) == BUDGETS[-1]
    exact = "bf16" not in case.flags().get("precision", "")
    assert found["said"]["test_accuracy"] == pytest.approx(
        found["accuracy"], abs=1e-6 if exact else 0.02
    )
    if case.validates_last and ranks == 1:
        assert found["said"]["val_loss"] == pytest.approx(found["loss"], rel=1e-4)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.refusal])
def test_a_refusal_comes_before_any_label(name):
    with pytest.raises(ValueError, match=CASES[name].refusal):
        script(CASES[name], oracle := toy.Oracle())
    assert oracle.calls == []


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.refusal])
def test_three_cycles_unbroken_crashed_and_stopped(name, monkeypatch):
    case, found = CASES[name], {}
    for way in ("unbroken", "crashed", "stopped"):
        Path(way).mkdir()
        monkeypatch.chdir(way)
        oracle, steps = toy.Oracle(), 0
        if way == "crashed":
            with pytest.raises(ConnectionError):
                script(case, oracle, Interruption(crashes=True))
        elif way == "stopped":
            steps = len(script(case, oracle, Interruption(crashes=False))[1].steps)
        assert len(oracle.asked) == (0 if way == "unbroken" else BUDGETS[1])
        loop, module = script(case, oracle)
        found[way] = outcome(loop, module, oracle) | {"steps": steps + len(module.steps)}
        assert_true(found[way], case)
        again, module = script(case, oracle)
        assert (module.steps, again.history) == ([], loop.history)
        assert_true(outcome(again, module, oracle), case)
        monkeypatch.chdir("..")
    if not name.startswith("OnException"):  # which goes on from the batch that failed
        # Lightning loads a checkpoint before it widens the weights to 64 bits.
        slack = 1e-5 * (case.flags().get("precision") == "64-true")
        weights = (found[way]["weights"] for way in ("crashed", "unbroken"))
        torch.testing.assert_close(*weights, atol=slack, rtol=0)
    if not name.startswith("EarlyStopping"):
        assert found["stopped"]["steps"] == found["unbroken"]["steps"]


def _stopped_and_rerun(name):
    oracle = toy.Oracle()
    script(SHARED[name], oracle, Interruption(crashes=False), **DDP)
    return outcome(*script(SHARED[name], oracle, **DDP), oracle)


@pytest.mark.parametrize("name", SHARED)
def test_two_ranks_agree(name):
    first, second = on_two_ranks(_stopped_and_rerun, name)
    assert isinstance(first, dict), first
    assert_true(first, SHARED[name], ranks=2)
    assert (second["said"], second["asked"]) == (first["said"], [])
    assert toy.same_weights(first["weights"], second["weights"])


def test_the_matrix_and_its_page_know_all_that_lightning_has(lightning):
    arguments = {*matrix.ARGUMENTS, *matrix.ONLY_ON_TWO_RANKS, *matrix.ELSEWHERE}
    arguments |= matrix.OUTSIDE_THE_LOOP
    assert arguments == set(inspect.signature(lightning.Trainer).parameters)
    assert matrix.CALLBACKS.keys() == set(lightning.callbacks.__all__)
    page = (Path(__file__).parents[2] / "docs/trainer.md").read_text()
    assert {*arguments, *matrix.CALLBACKS} - set(re.findall(r"`(\w+)", page)) == set()
