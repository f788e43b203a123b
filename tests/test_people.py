"""The same script, run again as answers come in."""

from pathlib import Path

import pytest
from torch import nn

from al_lightning.callbacks import Acquisition, Target
from al_lightning.datamodules import ImageFolderDataModule
from al_lightning.labels import Ledger, People
from al_lightning.methods import TOD
from al_lightning.report import Report
from al_lightning.selection import COD, CoreSet
from tests import toy
from tests.processes import DDP, on_two_ranks
from tests.projects import CLASSES, answer, cli, colour_of, exported, requested, sheet, squares


def script(flags=None, selector=COD(), **options):  # noqa: B008
    data = ImageFolderDataModule(
        "images", classes=CLASSES, image_size=8, batch_size=8, new_classes=True
    )
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 4))
    loop = Acquisition(selector, [10, 20, 30], 2, oracle=People("project"), **options)
    toy.trainer(loop, Report(), **flags or {}).fit(TOD(network, lr=0.1), datamodule=data)
    return loop.waiting, [record["labels"] for record in loop.history], data.pool.classes


@pytest.fixture(autouse=True)
def _folder(_isolated):
    squares([f"{number}.png" for number in range(60)])


@pytest.mark.parametrize("selector", [COD(), CoreSet()])
def test_a_run_waits_and_goes_on_with_whatever_has_come(selector):
    assert script(selector=selector)[:2] == (True, [])
    first = requested()
    assert script(selector=selector)[:2] == (True, [])
    assert requested() == first

    sheet(
        {name: colour_of(name) for name in first[:6]} | {first[6]: "(skip)"},
        "project/answers/a.csv",
    )
    assert script(selector=selector)[:2] == (True, [6])
    second = requested()
    assert (len(second), set(second) & set(first)) == (11, set())
    assert script(selector=selector)[:2] == (True, [6])

    answer(second)
    assert script(selector=selector)[:2] == (True, [6, 17])
    sheet({name: colour_of(name) for name in requested()}, "project/request.csv")
    assert script(selector=selector)[:2] == (False, [6, 17, 27])
    assert "3 pending and 1 skipped" in cli("status")

    answer(first[7:])
    assert script(selector=selector)[:2] == (False, [6, 17, 30])
    assert all(label == colour_of(name) for name, label in exported().items())
    assert "Latest picks" in Path("report.html").read_text()


def test_a_class_added_by_people_keeps_its_number():
    script()
    cli("import", sheet(dict.fromkeys(requested()[:2], "other")), "--new-classes", "other")
    assert script()[2] == script()[2] == [*CLASSES, "other"]


def test_all_ranks_end_cleanly_with_one_request():
    assert [each[:2] for each in on_two_ranks(script, DDP)] == [(True, [])] * 2
    answer(requested())
    assert [each[:2] for each in on_two_ranks(script, DDP)] == [(True, [10])] * 2
    assert len(Ledger("project/ledger.sqlite").requests()) == 2


def test_validation_is_paid_from_the_budget_and_never_trained_on():
    oracle, module = toy.Oracle(), toy.users_module()
    loop = Acquisition(COD(), [20, 50, 80], 2, oracle=oracle, validation=0.3, stop=Target(1.1))
    toy.trainer(loop, Report()).fit(module, datamodule=(data := toy.pool()))
    validation = [
        each
        for request in Ledger(loop.ledger_path).requests().values()
        for each in request.validation
    ]
    assert (len(set(oracle.asked)), len(validation), len(data.pool.labeled)) == (80, 24, 56)

    x, y = (each[validation] for each in toy.blobs())
    assert all((inputs[:, None] != x).any(2).all() for _, inputs, _ in module.seen)
    accuracy = (module.eval()(x).argmax(1) == y).float().mean().item()
    assert loop.history[-1]["metrics"]["val_accuracy"] == pytest.approx(accuracy)
    assert "on 24 random validation labels" in Path("report.html").read_text()


def test_people_need_named_classes():
    with pytest.raises(ValueError, match="classes="):
        toy.run(oracle=People("project"))
