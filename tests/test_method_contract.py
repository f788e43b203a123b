"""What every exported method must do. A new one is picked up from `methods.__all__`."""

from copy import deepcopy
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning import methods
from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import base
from al_lightning.selection import CoreSet
from tests import toy
from tests.processes import DDP, on_two_ranks

NAMES = [name for name in methods.__all__ if name != "Method"]
SEMI_SUPERVISED = [name for name in NAMES if getattr(methods, name).unlabeled_views]
every_method = pytest.mark.parametrize("name", NAMES)


def build(name, network=None):
    torch.manual_seed(0)
    return getattr(methods, name)(network or toy.network(), lr=0.03, **toy.REQUIRED.get(name, {}))


def data_for(size=40, labeled=12, **options):
    options = {"batch_size": 8, "steps_per_epoch": 5, "labeled": range(labeled)} | options
    return toy.pool(size, **options)


def fit(module, data=None, *callbacks, epochs=3, path=None, **flags):
    trainer = toy.trainer(
        *callbacks, max_epochs=epochs, enable_checkpointing=bool(callbacks), **flags
    )
    trainer.fit(module, datamodule=data or data_for(), ckpt_path=path)
    return module


@every_method
def test_it_trains_with_defaults_and_ends_ready_to_predict(name):
    module, x = fit(build(name)), toy.held_out().tensors[0]
    assert module(x).isfinite().all()
    assert torch.equal(module(x), module(x))
    assert not torch.allclose(module(x), fit(build(name), epochs=1)(x))


@pytest.mark.parametrize("name", SEMI_SUPERVISED)
def test_the_unlabeled_term_gives_the_student_a_gradient(name):
    class Probe(pl.Callback):
        largest = 0

        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            others = batch._replace(unlabeled=tuple(-view for view in batch.unlabeled))
            moved = self.gradient(module, batch) - self.gradient(module, others)
            self.largest = max(self.largest, moved.norm())

        def gradient(self, module, batch):
            torch.manual_seed(0)
            twin = deepcopy(module)
            twin.trainer, twin._clock = module.trainer, module._clock
            # Or the unlabeled samples would reach the gradient through batch statistics alone.
            twin.network[1].eval()
            sum(twin.losses(batch).values()).backward()
            return torch.cat([p.grad.flatten() for p in twin.parameters() if p.grad is not None])

    fit(build(name), None, probe := Probe(), epochs=8)
    assert probe.largest > 1e-3


@every_method
def test_hidden_labels_change_nothing(name):
    x, y = toy.blobs(40)
    y[12:] = (y[12:] + torch.randint(1, 3, (28,))) % toy.CLASSES
    scrambled = PoolDataModule(
        TensorDataset(x, y), labeled=range(12), batch_size=8, steps_per_epoch=5
    )
    assert toy.same_weights(fit(build(name), scrambled), fit(build(name)))


@every_method
def test_resume_and_reload_equal_the_unbroken_run(name):
    saver = pl.callbacks.ModelCheckpoint("saved", "{epoch}", save_top_k=-1)
    unbroken = fit(build(name), data_for(val=toy.held_out(8)), saver)
    resumed = fit(build(name, toy.network(seed=1)), path="saved/epoch=1.ckpt")
    assert toy.same_weights(resumed, unbroken)

    loaded = getattr(methods, name).load_from_checkpoint(
        "saved/epoch=2.ckpt", network=toy.network(seed=1)
    )
    x = toy.held_out().tensors[0]
    assert torch.equal(loaded.eval()(x), unbroken(x))
    assert loaded.lr == 0.03


def _all_on_two_ranks():
    results = {}
    for name in NAMES:
        saver = pl.callbacks.ModelCheckpoint(name, "{epoch}", save_top_k=-1)
        unbroken = fit(build(name), None, saver, **DDP)
        resumed = fit(build(name), path=Path(name, "epoch=1.ckpt"), **DDP)
        # Each rank has its own BatchNorm statistics between steps; all else must agree.
        results[name] = [
            {key: value for key, value in each.state_dict().items() if ".running_" not in key}
            for each in (unbroken, resumed)
        ]
    return results


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("ranks"))
        return on_two_ranks(_all_on_two_ranks)


@every_method
def test_two_ranks_stay_in_step_and_resume(name, two_ranks):
    (first, resumed), (second, _) = (rank[name] for rank in two_ranks)
    assert toy.same_weights(first, second)
    assert toy.same_weights(first, resumed)
    assert not torch.equal(first["network.0.weight"], toy.network()[0].weight)


@every_method
@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true"])
def test_bf16(name, precision):
    module = fit(
        build(name), data_for(val=toy.held_out(8)), precision=precision, gradient_clip_val=1
    )
    assert all(each.isfinite().all() for each in module.parameters())
    assert not torch.allclose(module.network[0].weight.float(), toy.network()[0].weight, atol=0.02)


@every_method
@pytest.mark.parametrize(
    ("part", "backend"),
    [
        ("network", "aot_eager"),
        pytest.param("method", "aot_eager", marks=pytest.mark.slow),
    ],
)
def test_torch_compile_changes_nothing(name, part, backend):
    def network():
        return nn.Sequential(nn.Linear(toy.WIDTH, 16), nn.ReLU(), nn.Linear(16, toy.CLASSES))

    torch.compiler.reset()
    torch.manual_seed(1)
    eager = fit(build(name, network()), epochs=2)
    torch.manual_seed(1)
    if part == "network":
        compiled = fit(build(name, torch.compile(network(), backend=backend)), epochs=2)
    else:
        compiled = fit(torch.compile(build(name, network()), backend=backend), epochs=2)
    x = toy.held_out().tensors[0]
    torch.testing.assert_close(compiled(x), eager(x), atol=1e-3, rtol=0)


@every_method
def test_a_compiled_method_is_not_compiled_again_in_later_cycles(name, monkeypatch):
    class Tally(pl.Callback):
        def on_cycle_end(self, loop):
            totals.append(len(graphs))

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    graphs, totals, module = [], [], build(name)
    monkeypatch.setattr(base, "_compile", lambda losses, _: torch.compile(losses, backend=backend))
    module.compiled = True
    data = data_for(unlabeled_batch_size=8)
    fit(module, data, Acquisition(CoreSet(), [15, 20, 25], 2), Tally(), epochs=-1)
    assert 0 < totals[0] == totals[2]


@every_method
def test_an_empty_unlabeled_pool_still_trains(name):
    module = fit(build(name), data_for(size=12, steps_per_epoch=None))
    assert module.trainer.global_step >= 3
    assert not torch.equal(module.network[0].weight, toy.network()[0].weight)


@every_method
def test_it_runs_in_the_loop_and_its_clock_restarts(name):
    class Clock(pl.Callback):
        def on_train_epoch_start(self, trainer, module):
            readings.append(module.progress)

    readings, loop = [], Acquisition(CoreSet(), [15, 20], 2)
    toy.trainer(loop, Clock()).fit(build(name), datamodule=data_for())
    assert readings == [0, 0.5, 0, 0.5]


@every_method
def test_no_step_reads_a_value_back_to_the_host(name, monkeypatch):
    class Guard(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            self.inside = True

        def on_before_optimizer_step(self, trainer, module, optimizer):
            self.inside = False

    def counted(original):
        def read(tensor):
            reads.extend([original.__name__] * guard.inside)
            return original(tensor)

        return read

    reads, guard = [], Guard()
    guard.inside = False
    for reader in ("item", "tolist", "__bool__", "__float__", "__int__", "nonzero"):
        monkeypatch.setattr(torch.Tensor, reader, counted(getattr(torch.Tensor, reader)))
    fit(build(name), None, guard, epochs=1)
    assert reads == []
