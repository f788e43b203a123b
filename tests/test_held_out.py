"""Evaluation with hidden labels, masks of any layout, several sets, or none of ours."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset
from torchmetrics.classification import MulticlassAccuracy
from torchmetrics.wrappers import ClasswiseWrapper

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from al_lightning.selection import Margin, Random
from tests import toy
from tests.processes import DDP, on_two_ranks
from tests.test_outputs import Ending


def accuracy(module, x, y):
    return pytest.approx((module.eval()(x).argmax(1) == y).float().mean().item())


@pytest.mark.parametrize("mark", [-1, -100, math.nan])
def test_hidden_labels_are_left_out_and_a_set_of_them_has_no_metric(mark):
    x, y = toy.blobs(41, seed=1)
    partly = torch.cat([torch.full((17,), mark), y[17:]])
    data = toy.pool(val=TensorDataset(x, partly), test=TensorDataset(x, torch.full((41,), mark)))
    loop, module, _ = toy.run(data=data, budgets=[10])
    metrics = loop.history[0]["metrics"]
    assert metrics["val_accuracy"] == accuracy(module, x[17:], y[17:])
    assert metrics["val_loss"] == pytest.approx(F.cross_entropy(module(x[17:]), y[17:]).item())
    assert "test_accuracy" not in metrics
    assert toy.trainer().test(module, datamodule=data, verbose=False) in ([], [{}])


def _one_rank_sees_no_label():
    x, y = toy.blobs(40, seed=1)
    y[::2] = -1
    loop, module = Acquisition(Margin(), [10], 1), Supervised(toy.network())
    data = toy.pool(val=TensorDataset(x, y), test=TensorDataset(x, y * 0 - 1))
    toy.trainer(loop, **DDP).fit(module, datamodule=data)
    return loop.history[0]["metrics"], (module(x).argmax(1) == y).sum().item() / 20


def test_hidden_labels_on_two_ranks():
    for metrics, right in on_two_ranks(_one_rank_sees_no_label):
        assert metrics["val_accuracy"] == pytest.approx(right)
        assert "test_accuracy" not in metrics


def test_hidden_tags_and_regression_targets():
    x, y = toy.blobs()
    tags = F.one_hot(y).float()
    hidden = torch.rand(tags.shape) < 0.3
    val, test = TensorDataset(x, tags.masked_fill(hidden, math.nan)), TensorDataset(x, tags * 0 - 1)
    for task, name in [("multilabel", "val_accuracy"), ("regression", "val_mae")]:
        data = PoolDataModule(TensorDataset(x, tags), val=val, test=test, task=task)
        loop, module, _ = toy.run(Random(), [10], data=data)
        each = (module(x) - tags).abs() if task == "regression" else (module(x) > 0) == tags
        metrics = loop.history[0]["metrics"]
        assert metrics[name] == pytest.approx(each[~hidden].float().mean().item())
        assert not any(key.startswith("test") for key in metrics)


def test_targets_of_minus_one_and_one_are_not_taken_for_hidden():
    x, y = toy.blobs()
    dataset = TensorDataset(x, (y > 0) * 2.0 - 1)
    with pytest.raises(ValueError, match="Use 0 for no"):
        toy.run(
            module=Ending(torch.clone, 1), data=PoolDataModule(dataset, val=dataset, task="binary")
        )


@pytest.mark.parametrize(
    "stored",
    [
        lambda masks: masks[:, None].float(),
        lambda masks: masks.to(torch.uint8),
        lambda masks: F.one_hot(masks).movedim(-1, 1).float(),
    ],
)
def test_masks_in_any_layout(stored):
    x, masks = torch.randn(12, 1, 4, 4), torch.randint(3, (12, 4, 4))
    dataset = TensorDataset(x, stored(masks))
    data = PoolDataModule(dataset, val=dataset, task="segmentation")
    loop, module, _ = toy.run(budgets=[4, 6], module=Supervised(nn.Conv2d(1, 3, 1)), data=data)
    assert loop.history[-1]["metrics"]["val_accuracy"] == accuracy(module, x, masks)


@pytest.mark.parametrize("mark", [-1, 255])
@pytest.mark.parametrize("wrap", [lambda metric: metric, ClasswiseWrapper])
def test_hidden_pixels_stay_out_of_a_users_metric(mark, wrap):
    x, masks = torch.randn(12, 1, 4, 4), torch.randint(3, (12, 4, 4))
    known = torch.rand(masks.shape) < 0.7
    data = PoolDataModule(TensorDataset(x, masks), test=TensorDataset(x, masks.where(known, mark)))
    metric, module = MulticlassAccuracy(3, average=None), Supervised(nn.Conv2d(1, 3, 1))
    loop, _, _ = toy.run(budgets=[4], module=module, data=data, metrics=wrap(metric.clone()))
    reported = [v for name, v in loop.history[0]["metrics"].items() if name.startswith("test")]
    assert reported == pytest.approx(metric(module(x).argmax(1)[known], masks[known]).tolist())


def test_a_method_reports_each_of_several_sets():
    first, second = toy.held_out(20), toy.held_out(33)
    data = toy.pool(val=[first, second], test={"near": first, "far": second})
    loop, module, _ = toy.run(data=data, budgets=[10])
    expected = {"val": first, "val_1": second, "test_near": first, "test_far": second}
    tested = toy.trainer().test(module, datamodule=data, verbose=False)[0]
    for name, dataset in expected.items():
        assert loop.history[0]["metrics"][f"{name}_accuracy"] == accuracy(module, *dataset.tensors)
    assert tested["test_far_accuracy"] == accuracy(module, *second.tensors)


@pytest.mark.parametrize(
    ("stored", "read"),
    [
        (lambda y: {"class": y, "weight": 1.0}, lambda target: target["class"]),
        (lambda y: (y, 1.0), lambda target: target[0]),
        (str, lambda target: torch.tensor([*map(int, target)])),
        (lambda y: y + 0.5, lambda target: target.long()),
    ],
)
def test_unusual_targets_run_with_our_evaluation_off(stored, read):
    class Own(Ending):
        def validation_step(self, batch, batch_idx):
            self.log("own", self.loss(self(batch[0]), batch[1]), batch_size=len(batch[0]))

    def run(**options):
        module = Own(torch.clone, loss=lambda z, target: F.cross_entropy(z, read(target)))
        return toy.run(module=module, data=PoolDataModule(items, val=items), **options)

    x, y = toy.blobs()
    items = [(row, stored(label)) for row, label in zip(x, y.tolist(), strict=True)]
    with pytest.raises(ValueError, match="metrics=False"):
        run(oracle=(oracle := toy.Oracle()))
    assert oracle.calls == []
    loop, module, _ = run(metrics=False)
    loss = F.cross_entropy(module.eval()(x), y).item()
    assert loop.history[-1]["metrics"] == {"own": pytest.approx(loss)}
