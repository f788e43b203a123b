"""What Lightning's callbacks, limits and signals mean from one cycle to the next."""

import os
import signal
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import (
    BackboneFinetuning,
    EarlyStopping,
    EMAWeightAveraging,
    GradientAccumulationScheduler,
    LambdaCallback,
    Timer,
)
from pytorch_lightning.tuner import Tuner
from torch import nn

from al_lightning import methods, select
from al_lightning.callbacks import Acquisition, Plateau, Target
from al_lightning.labels import Ledger
from al_lightning.selection import Margin, Random
from tests import toy
from tests.processes import DDP, on_two_ranks
from tests.trainer.matrix import BUDGETS, TEST, VAL, Case, Classifier, script
from tests.trainer.test_matrix import Interruption

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

METHODS = set(methods.__all__) & {
    name for name, each in vars(methods).items() if hasattr(each, "losses")
}
METHODS = sorted(
    name for name in METHODS if getattr(methods, name).losses is not methods.Method.losses
)


def fit(*callbacks, module=None, flags=None, selector=None, epochs=3, **options):
    options = {"oracle": toy.Oracle(), "ledger": "labels.db"} | options
    loop, module = (
        Acquisition(selector or Margin(), BUDGETS, epochs, **options),
        module or Classifier(),
    )
    toy.trainer(loop, *callbacks, **flags or {}).fit(
        module, datamodule=toy.pool(val=VAL, test=TEST)
    )
    return loop, module


def each_epoch(read, hook="on_train_epoch_end"):
    values = []
    return values, LambdaCallback(**{hook: lambda trainer, module: values.append(read(trainer))})


def test_callbacks_that_count_epochs_count_in_each_cycle():
    def read(trainer):
        rates = [group["lr"] for group in trainer.optimizers[0].param_groups]
        frozen = not trainer.lightning_module.backbone[0].weight.requires_grad
        return rates, frozen, trainer.accumulate_grad_batches

    def callbacks():
        return BackboneFinetuning(1), GradientAccumulationScheduler({1: 2, 2: 3}), watcher

    seen, watcher = each_epoch(read)
    fit(*callbacks(), Interruption(crashes=False))
    del seen[-1]  # the epoch that was cut short goes on
    fit(*callbacks())
    rates = ([0.05], [0.05, pytest.approx(0.005)], [0.05, pytest.approx(0.01)])
    assert seen == [*zip(rates, (True, False, False), (1, 2, 3), strict=True)] * 3


def test_validation_counts_in_each_cycle_and_ends_it():
    epochs, watcher = each_epoch(lambda trainer: trainer.current_epoch, "on_validation_end")
    fit(watcher, flags={"check_val_every_n_epoch": 2, "num_sanity_val_steps": 0})
    assert epochs == [1, 2, 4, 5, 7, 8]


def test_min_epochs_holds_whole_in_each_cycle():
    stop = EarlyStopping("val_loss", patience=1, min_delta=9)
    _, module = fit(stop, flags={"min_epochs": 2, "val_check_interval": 1})
    assert len(module.steps) == 2 * (2 + 4 + 6)


def _stopped_by_one_rank():
    class Uneven(Classifier):
        def validation_step(self, batch, batch_idx):
            self.log("val_loss", 1.0 if self.global_rank else -float(self.current_epoch))

    loop, _ = fit(EarlyStopping("val_loss", patience=1), module=Uneven(), flags=DDP, epochs=9)
    return [record["epochs"] for record in loop.history]


def test_one_ranks_early_stop_ends_the_cycle_on_all():
    assert on_two_ranks(_stopped_by_one_rank) == [[2, 2, 2]] * 2


def test_the_average_picks_and_training_goes_on_from_the_weights():
    class Watched(Classifier):
        def validation_step(self, batch, batch_idx):  # which Lightning runs on the average
            logits[self.current_epoch] = self(toy.blobs()[0])

    logits = {}
    loop, _ = fit(EMAWeightAveraging(decay=0.9), module=Watched())
    first, second, _ = toy.picks(loop)
    assert set(second) == set(select(Margin(), 10, logits=logits[2], labeled=first).tolist())

    weights, watcher = each_epoch(lambda trainer: trainer.lightning_module.head.weight.clone())
    fit(EMAWeightAveraging(), watcher, selector=Random(), ledger="a.db")
    fit(watcher, selector=Random(), ledger="b.db")
    assert torch.equal(weights[8], weights[17])


@pytest.mark.parametrize("name", [*METHODS, "lazy"])
def test_every_method_can_be_averaged(name):
    def build():
        if name == "lazy":
            return methods.Supervised(nn.LazyLinear(3))
        return getattr(methods, name)(toy.network(), **toy.REQUIRED.get(name, {}))

    for budgets in ([12], [12, 20]):
        loop, data = (
            Acquisition(Random(), budgets, 1, ledger="labels.db"),
            toy.pool(test=TEST, steps_per_epoch=2),
        )
        toy.trainer(loop, EMAWeightAveraging(decay=0.5)).fit(module := build(), datamodule=data)
    assert len(loop.history) == 2
    if name in ("SimCLR", "USLT"):  # they learn no classes
        return
    accuracy = (module(TEST.tensors[0]).argmax(1) == TEST.tensors[1]).float().mean()
    assert loop.history[-1]["metrics"]["test_accuracy"] == pytest.approx(float(accuracy))


class Diverging(Classifier):
    def training_step(self, batch, batch_idx):
        return super().training_step(batch, batch_idx) * (
            torch.nan if self.lr > 1 and self.current_epoch > 3 else 1 / max(self.lr, 1)
        )


@pytest.mark.parametrize("watched", [False, True])
def test_a_run_that_diverges_buys_no_more_and_can_be_mended(watched):
    def run(lr):
        stops = [EarlyStopping("val_loss", patience=9)] * watched
        return fit(*stops, module=Diverging(lr), selector=Random(), oracle=oracle)[0]

    oracle = toy.Oracle()
    if watched:
        assert run(2).stop_reason.startswith("val_loss diverged in cycle 1")
    else:
        with pytest.raises(ValueError, match="diverged in cycle 1"):
            run(2)
    assert len(oracle.asked) == 20
    assert (len(run(0.05).history), len(oracle.asked)) == (3, 30)


@pytest.mark.parametrize("interval", ["step", "epoch"])
def test_a_time_limit_holds_for_each_start_and_nothing_is_trained_twice(interval):
    class FiveSteps(Timer):
        def time_elapsed(self, stage="train"):
            return len(module.steps) + self._offset

    oracle, steps, loop = toy.Oracle(), [], None
    for _ in range(10):
        module = Classifier()
        loop, _ = fit(FiveSteps({"seconds": 5}, interval), module=module, oracle=oracle)
        steps += module.steps
        assert len(oracle.asked) == BUDGETS[steps[-1] // 3], "labels were bought, and not used"
    assert [record["epochs"] for record in loop.history] == [3, 3, 3]
    assert steps == [epoch for epoch in range(9) for _ in range(2 + epoch // 3 * 2)]


@pytest.mark.parametrize("options", [{"oracle_batch_size": 2}, {}])
def test_sigterm_ends_the_buying(options):
    def oracle(ids):
        for each in ids:
            asked.append(each)
            if len(asked) == 14:
                os.kill(os.getpid(), signal.SIGTERM)
            yield toy.Oracle().labels[each]

    asked = []
    with pytest.raises(SystemExit):
        fit(oracle=oracle, **options)
    assert [*Ledger("labels.db").labels()] == asked and len(asked) == 14


@pytest.mark.parametrize("labeled", [None, range(4)])
@pytest.mark.parametrize("tune", ["lr_find", "scale_batch_size"])
def test_the_tuner_buys_only_what_it_cannot_do_without(tune, labeled):
    def run(ledger, tuned=None):
        oracle, module, data = toy.Oracle(), Classifier(), toy.pool(val=VAL, labeled=labeled)
        trainer = toy.trainer(
            loop := Acquisition(Margin(), BUDGETS, 2, oracle=oracle, ledger=ledger)
        )
        if tuned is None:
            assert getattr(Tuner(trainer), tune)(module, datamodule=data)
            assert (len(oracle.asked), loop.history) == (0 if labeled or bought else 10, [])
        else:
            module.lr, data.batch_size = tuned
        module.steps.clear()
        trainer.fit(module, datamodule=data)
        bought.extend(oracle.asked)
        return module, (module.lr, data.batch_size)

    bought = []
    module, tuned = run("labels.db")
    assert len(bought) == 30 - len(labeled or ())
    assert toy.same_weights(run("labels.db")[0], module)
    assert len(bought) == 30 - len(labeled or ())
    assert toy.same_weights(run("untuned.db", tuned)[0], module)


@pytest.fixture
def slurm(monkeypatch):
    for name in ("NTASKS", "PROCID", "LOCALID", "NODEID", "JOB_ID"):
        monkeypatch.setenv(f"SLURM_{name}", "1" if name in ("NTASKS", "JOB_ID") else "0")
    monkeypatch.setenv("SLURM_JOB_NAME", "train")


class Requeued(pl.Callback):
    """Leaves the checkpoint of Lightning's requeue handler at one epoch, and dies at another."""

    def __init__(self, saves, dies):
        self.saves, self.dies = saves, dies

    def on_train_epoch_end(self, trainer, module):
        if trainer.current_epoch == self.saves:
            trainer.save_checkpoint("hpc_ckpt_1.ckpt")
        if trainer.current_epoch == self.dies:
            raise ConnectionError


@pytest.mark.parametrize("ledger", ["labels.db", None])
@pytest.mark.parametrize(("saves", "first"), [(1, 6), (6, 7)])
def test_a_requeued_job_takes_the_later_checkpoint(slurm, ledger, saves, first):
    with pytest.raises(ConnectionError):
        script(Case(), oracle := toy.Oracle(), Requeued(saves, 7), ledger=ledger)
    assert script(Case(), oracle, ledger=ledger)[1].steps[0] == first
    assert len(oracle.asked) == 30
    assert script(Case(), oracle, ledger=ledger and "other.db")[1].steps[0] == 0


def test_a_requeue_checkpoint_does_not_outlive_its_training(slurm):
    script(Case(), toy.Oracle(), Requeued(7, None))
    changed = Case(module=lambda: Classifier(lr=0.01))
    with pytest.raises(ConnectionError):
        script(changed, toy.Oracle(), Requeued(None, 4))
    assert script(changed, toy.Oracle())[1].steps[0] == 3
    assert Path("hpc_ckpt_1.ckpt").exists()


@pytest.mark.parametrize("monitor", ["val_acc", "val_los", "loss/val"])
def test_a_stop_rule_on_a_metric_that_nobody_logs_is_refused_before_buying(monitor):
    with pytest.raises(ValueError, match="only .'val_accuracy', 'val_loss'"):
        fit(oracle=(oracle := toy.Oracle()), stop=Target(0.9, monitor=monitor))
    assert oracle.calls == []


def test_a_stop_rule_takes_the_modules_metric_and_waits_for_the_first_validation_label():
    assert len(fit(stop=Target(9, monitor="val_loss"))[0].history) == 1
    loop, _, _ = toy.run(budgets=[4, 8, 20, 30], validation=0.1, stop=Plateau(1, min_delta=2))
    assert ["val_accuracy" in each["metrics"] for each in loop.history] == [
        False,
        False,
        True,
        True,
    ]


def test_with_named_validation_sets_a_stop_rule_must_name_one():
    data, oracle = toy.pool(val={"near": VAL, "far": VAL}), toy.Oracle()
    with pytest.raises(ValueError, match="no metric 'val_accuracy'.*val_near_accuracy"):
        toy.run(data=data, oracle=oracle, stop=Target(0.9))
    assert oracle.calls == []
