"""On a GPU: every method and selector, compiled steps, and no waiting for the device."""

from functools import partial

import pytest
import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning import select
from al_lightning.callbacks import Acquisition, Embedding
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import TOD, FixMatch, Supervised
from al_lightning.ops.networks import SmallConvNet, SmallSegmenter
from al_lightning.ops.views import ImageViews, SegmentationViews
from al_lightning.selection import BADGE, BALD, COD, CoreSet, Random
from tests import toy
from tests.processes import in_process
from tests.selection.test_selector_contract import changed, every_selector, inputs_for
from tests.test_method_contract import build, data_for, every_method, fit

DEVICE = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def on_gpu(module, data, *callbacks, **flags):
    trainer = toy.trainer(*callbacks, accelerator=DEVICE, devices=1, **flags)
    trainer.fit(module, datamodule=data)
    return module


def pictures(count=64):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, 3, 16, 16), generator=generator, dtype=torch.uint8)


def picture_pool(**options):
    samples = TensorDataset(pictures(), torch.arange(64) % 3)
    return PoolDataModule(samples, views=ImageViews(), batch_size=16, **options)


@every_selector
def test_a_selector_picks_as_on_the_cpu(selector):
    inputs = inputs_for(selector, rows=300)
    moved = changed(inputs, lambda tensor: tensor.to(DEVICE))
    here, there = (select(selector, 10, labeled=range(7), **each) for each in (inputs, moved))
    assert set(here.tolist()) == set(there.tolist())


@pytest.mark.parametrize("kind", ["plain", "weak", "strong", "contrastive"])
def test_a_view_is_that_of_the_cpu(kind):
    views = []
    for device in ("cpu", DEVICE):
        torch.manual_seed(0)
        views.append(getattr(ImageViews(), kind)(pictures(256).to(device)).cpu())
    # Rounding moves a few pixels by one level, which later operations can enlarge.
    assert ((views[0] - views[1]).abs() > 0.05).float().mean() < 0.01


@every_method
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed", "bf16-true"])
def test_a_method_runs_the_loop(name, precision):
    loop, data = Acquisition(CoreSet(), [15, 20], 2), data_for(val=toy.held_out())
    module = on_gpu(build(name), data, loop, precision=precision)
    assert len(data.pool.labeled) == 20
    assert all(each.isfinite().all() for each in module.parameters())
    assert not torch.equal(module.network[0].weight.float(), toy.network()[0].weight)


@pytest.mark.parametrize("selector", [COD(), BALD(), BADGE()], ids=repr)
def test_a_run_resumes_to_the_unbroken_one(selector):
    def run(budgets, ledger):
        torch.manual_seed(0)
        loop = Acquisition(selector, budgets, 2, ledger=ledger)
        on_gpu(TOD(toy.network(), lr=0.02), toy.pool(test=toy.held_out()), loop)
        return toy.picks(loop)

    run([10, 20], "broken.db")
    assert run([10, 20, 30], "broken.db") == run([10, 20, 30], "whole.db")


@every_method
def test_a_checkpoint_from_the_gpu_goes_on_without_one(name):
    module = on_gpu(build(name), data_for(), max_epochs=2)
    module.trainer.save_checkpoint("gpu.ckpt")
    assert fit(build(name), epochs=3, path="gpu.ckpt").trainer.global_step == 15


class NoWaiting(pl.Callback):
    """Makes it an error to wait for the device, from the second step to the last."""

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        torch.cuda.set_sync_debug_mode("default" if trainer.is_last_batch else "error")

    def on_exception(self, trainer, module, exception):
        torch.cuda.set_sync_debug_mode("default")


@every_method
def test_no_step_waits_for_the_device(name):
    module = build(name, SmallConvNet(toy.CLASSES))
    data = picture_pool(labeled=range(20), steps_per_epoch=6)
    on_gpu(module, data, NoWaiting(), max_epochs=1, precision="bf16-mixed")
    assert module.trainer.global_step == 6


@pytest.mark.parametrize(("options", "home"), [({}, DEVICE), ({"pin_memory": True}, "cpu")])
def test_small_tensors_are_held_on_the_device(options, home):
    data = picture_pool(labeled=range(20), **options)
    trainer = on_gpu(FixMatch(SmallConvNet(3)), data, max_epochs=1).trainer
    assert next(iter(trainer.train_dataloader)).unlabeled[0].device.type == home
    assert data.datasets.splits.train.tensors[0].is_cpu


@every_method
def test_replayed_steps_train_as_plain_ones_do(name, monkeypatch):
    class Losses(list, pl.Callback):
        def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
            self.append(float(outputs["loss"]))

    def trained(compiled):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(toy.WIDTH, 16), nn.ReLU(), nn.Linear(16, toy.CLASSES))
        module, losses = build(name, network), Losses()
        # Compiled code draws other noise, and Adam would enlarge the rounding in a zero gradient.
        vars(module).update(compiled=compiled, dropout=0, noise=0, _noise_from_data=False)
        module.make_optimizer = partial(torch.optim.SGD, lr=0.0003 if name == "ORCA" else 0.03)
        on_gpu(module, data_for(unlabeled_batch_size=8), Acquisition(Random(), [15, 20], 2), losses)
        return torch.tensor(losses)

    monkeypatch.setattr(torch, "rand_like", lambda like: like * 0)
    torch.testing.assert_close(trained(True), trained(False), atol=0.01, rtol=0.01)


def test_compiled_steps_accumulate_gradients():
    def trained(compiled):
        torch.manual_seed(0)
        module = Supervised(nn.Linear(toy.WIDTH, toy.CLASSES), lr=0.03, compiled=compiled)
        return on_gpu(module, data_for(), max_epochs=3, accumulate_grad_batches=2).network.weight

    torch.testing.assert_close(trained(True), trained(False), atol=1e-4, rtol=0)


def test_segmentation_is_scored_by_pixel():
    samples = TensorDataset(pictures(), pictures()[:, 0] % 3)
    options = {"task": "segmentation", "views": SegmentationViews(), "batch_size": 4}
    data, loop = (
        PoolDataModule(samples, test=samples, **options),
        Acquisition(COD(), [8, 12, 16], 1),
    )
    on_gpu(TOD(SmallSegmenter(3)), data, loop, precision="bf16-mixed")
    assert 0 < loop.history[2]["metrics"]["test_miou"] < 1


def test_an_embedding_is_that_of_the_cpu():
    embedding = Embedding(SmallConvNet(8), cache=None)
    here, there = (embedding(picture_pool(), device) for device in ("cpu", DEVICE))
    torch.testing.assert_close(there, here, atol=1e-3, rtol=0)


def _under_ddp(compiled):
    torch.manual_seed(0)
    loop = Acquisition(COD(), [20, 30, 40], 3)
    module = TOD(toy.network(), lr=0.02, compiled=compiled)
    on_gpu(module, toy.pool(test=toy.held_out()), loop, strategy="ddp")
    return loop.history[2]["metrics"]["test_accuracy"]


@pytest.mark.parametrize("compiled", [False, True])
def test_two_passes_before_one_backward_work_under_ddp(compiled):
    assert in_process(_under_ddp, compiled) > 0.6
