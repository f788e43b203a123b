"""A rerun tells the truth about the script as it is now, and buys nothing again."""

import logging
import os
import signal
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition, Phase, Target
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from al_lightning.labels import Ledger, LedgerError, OracleError
from al_lightning.methods import Supervised
from al_lightning.recipes import on_images
from al_lightning.selection import Margin, Random
from tests import toy
from tests.processes import in_process
from tests.projects import square


def script(
    ledger="labels.db", budgets=(10, 20), lr=0.02, epochs=2, test=None, network=toy.network, **data
):
    oracle = toy.Oracle()
    loop, module, _ = toy.run(
        Random(),
        budgets,
        Supervised(torch.manual_seed(0) and network(), lr=lr),
        toy.pool(test=test or toy.held_out(), **{"labeled": {0: 1, 1: 1}} | data),
        epochs,
        oracle=oracle,
        ledger=ledger,
    )
    return [{**record, "seconds": 0} for record in loop.history], module, oracle.asked


def with_one_other_label():
    x, y = toy.blobs(41, seed=1)
    y[1] = (y[1] + 1) % 3
    return TensorDataset(x, y)


@pytest.mark.parametrize(
    "change",
    [
        {"lr": 0.001},
        {"epochs": 1},
        {"batch_size": 3},
        {"test": toy.held_out(40)},
        {"test": with_one_other_label()},
        {"network": lambda: nn.Linear(toy.WIDTH, 3)},
    ],
)
def test_a_finished_run_with_other_conditions_equals_a_fresh_one(change):
    script()
    history, module, asked = script(**change)
    fresh = script("fresh.db", **change)
    assert (history, asked) == (fresh[0], [])
    assert toy.same_weights(module, fresh[1])
    assert Path("labels.db.ckpt.old").exists()


def test_an_unfinished_run_goes_on_under_new_settings(caplog):
    before, _, _ = script()
    logging.getLogger("pytorch_lightning").addHandler(caplog.handler)
    history, _, asked = script(budgets=(10, 20, 30), epochs=3)
    assert (history[:2], history[2]["epochs"], len(asked)) == (before, 3, 10)
    assert "epochs_per_cycle was 2, and is 3" in caplog.text


def test_a_rate_in_the_modules_code_is_noticed_too():
    def module(rate):
        users = toy.users_module()
        users.configure_optimizers = lambda: torch.optim.SGD(users.parameters(), rate)
        return users

    toy.run(module=module(0.1), ledger="labels.db")
    assert toy.run(module=module(0.1), ledger="labels.db")[1].seen == []
    with pytest.raises(LedgerError, match="lr was 0.1, and is 0.5.*delete .*labels.db.ckpt"):
        toy.run(module=module(0.5), ledger="labels.db")


def test_what_labeled_says_anew_is_taken_and_what_it_repeats_is_not():
    script()
    Ledger("labels.db").record({0: 2})
    for given, expected in [
        ({0: 1, 1: 0}, {0: 2, 1: 0}),
        ({0: 0, 1: 1}, {0: 0, 1: 1}),
        ({0: 0}, {0: 0}),
    ]:
        _, module, asked = script(labeled=given)
        pool = module.trainer.datamodule.pool
        assert {n: pool.labels[n] for n in (0, 1) if n in pool.labels} == expected
        assert asked == []
    assert module.trainer.current_epoch == 4 + 3 * 2


def test_a_correction_reaches_a_run_that_a_rule_has_stopped():
    def run():
        data, module = toy.pool(val=toy.held_out()), toy.users_module()
        return toy.run(module=module, data=data, stop=Target(0), ledger="labels.db")

    sample, label = next(iter(run()[2].pool.labels.items()))
    Ledger("labels.db").record({sample: (label + 1) % 3})
    assert [len(run()[1].seen) for _ in range(2)] == [4, 0]


@pytest.mark.parametrize(
    "spoil", [lambda b: b"", lambda b: b[:999], lambda b: b[:500] + bytes(9) + b[509:]]
)
def test_a_damaged_checkpoint_is_named_and_made_again(spoil, caplog):
    history, module, _ = script()
    (path := Path("labels.db.ckpt")).write_bytes(spoil(path.read_bytes()))
    logging.getLogger("pytorch_lightning").addHandler(caplog.handler)
    again, other, asked = script()
    assert (again, asked) == (history, [])
    assert toy.same_weights(module, other)
    assert "labels.db.ckpt is damaged" in caplog.text


def test_the_phase_is_plain_to_other_callbacks():
    def oracle(ids):
        phases.append(loop.phase)
        return toy.Oracle()(ids)

    def predict(module, inputs):
        phases.append(loop.phase)
        return module(inputs)

    phases, loop = [], Acquisition(Random(), [5, 10], 1, oracle=oracle, predict=predict)
    module = toy.users_module()
    module.on_train_epoch_start = lambda: phases.append(loop.phase)
    toy.trainer(loop).fit(module, datamodule=toy.pool(test=toy.held_out(2)))
    assert phases[-6:] == [Phase.ASKING, Phase.TRAINING, Phase.MEASURING] * 2
    assert loop.phase is Phase.FINISHED


def _generator(die_at=None):
    def oracle(ids):
        for number, sample in enumerate(ids):
            if number == die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            with Path("paid").open("a") as file:
                print(sample, file=file)
            yield toy.Oracle().labels[sample]

    toy.run(budgets=[10], oracle=oracle, ledger="labels.db")


def test_a_kill_inside_a_generator_costs_no_answer():
    assert in_process(_generator, 7) == -signal.SIGKILL
    assert len(Ledger("labels.db").labels()) == 7
    _generator()
    assert [*map(int, Path("paid").read_text().split())] == [*Ledger("labels.db").labels()]


@pytest.mark.parametrize("spoil", [lambda labels: labels[1:], lambda labels: [0, *labels]])
def test_a_generator_that_is_out_of_step_labels_nothing(spoil):
    with pytest.raises(OracleError, match="none can be matched"):
        toy.run(oracle=lambda ids: iter(spoil(toy.Oracle()(ids))), ledger="labels.db")
    assert (Ledger("labels.db").labels(), len(Ledger("labels.db").rejected())) == ({}, 1)
    toy.run(oracle=(truth := toy.Oracle()), ledger="labels.db")
    assert len(truth.asked) == 30


def test_numbers_as_class_names_are_never_taken_for_positions():
    stars, (x, y) = ["1", "2", "3"], toy.blobs()
    with pytest.raises(OracleError, match="2 could be the class named '2', or number 2"):
        toy.run(data=toy.pool(classes=stars), oracle=lambda ids: [2] * len(ids), ledger="a.db")
    assert (Ledger("a.db").labels(), Ledger("a.db").rejected()[0][1]) == ({}, [2] * 10)
    with pytest.raises(ValueError, match="could be the class named"):
        PoolDataModule(TensorDataset(x), classes=stars, labeled={0: 1})
    with pytest.raises(ValueError, match="could be the class named"):
        Ledger("a.db").record({0: 1})

    toy.run(Margin(), data=toy.pool(classes=stars), ledger="b.db")
    assert all(label == stars[y[sample]] for sample, label in Ledger("b.db").labels().items())


def test_a_simulation_follows_targets_that_have_been_put_right():
    x, y = toy.blobs()
    for targets in ((y + 1) % 3, y):
        data = PoolDataModule(TensorDataset(x, targets), test=toy.held_out(), batch_size=5)
        loop, _, _ = toy.run(data=data, epochs=8, ledger="labels.db")
    assert all(label == y[position] for position, label in data.pool.labels.items())
    assert loop.history[-1]["metrics"]["test_accuracy"] > 0.6


def test_another_encoder_of_the_same_shape_trains_again():
    def accuracy(seed):
        torch.manual_seed(seed)
        encoder = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 8))
        data = ImageFolderDataModule("pool", test="test", image_size=8)
        module, data, loop = on_images(data, 3, [9], encoder=encoder, ledger="labels.db")
        toy.trainer(loop).fit(module, datamodule=data)
        return loop.history[-1]["metrics"]["test_accuracy"]

    for number in range(60):
        square(f"{'pool' if number < 45 else 'test'}/{number % 3}/{number}.png", number, number)
    assert accuracy(0) == accuracy(1) == 1
