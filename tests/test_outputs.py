"""What a user's `forward` returns: logits, probabilities, embeddings or hard predictions."""

import pytest
import pytorch_lightning as pl
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning import Learner
from al_lightning.callbacks.predictor import Predictor, predicting
from al_lightning.datamodules import PoolDataModule
from al_lightning.selection import BALD, COD, CoreSet, Margin
from tests import toy


class Ending(pl.LightningModule):
    """Trains on its logits, whatever `forward` makes of them."""

    def __init__(self, end, outputs=toy.CLASSES, loss=F.cross_entropy):
        super().__init__()
        self.net, self.end, self.loss = toy.network(outputs), end, loss

    def forward(self, x):
        return self.end(self.net(x))

    def training_step(self, batch, batch_idx):
        return self.loss(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


class Backbone(Ending):
    def __init__(self, width):
        super().__init__(torch.relu, width, lambda z, y: F.cross_entropy(self.head(z.relu()), y))
        self.head = nn.Linear(width, toy.CLASSES)


def _written_into(z):
    result = torch.empty_like(z)
    result[:] = z.sigmoid()
    return result


@pytest.mark.parametrize(
    ("end", "are_probabilities"),
    [
        (torch.sigmoid, True),
        (torch.Tensor.sigmoid_, True),
        (F.hardsigmoid, True),
        (_written_into, True),
        (lambda z: z.softmax(1), True),
        (lambda z: z.log_softmax(1).exp(), True),
        (lambda z: z.exp() / z.exp().sum(1, keepdim=True), True),
        (lambda z: 1 / (1 + (-z).exp()), True),
        (lambda z: (z.sigmoid() + (2 * z).sigmoid()) / 2, True),
        (lambda z: z.sigmoid().clamp(1e-6, 1 - 1e-6)[:, 0], True),
        (lambda z: F.interpolate(z.sigmoid()[:, None], scale_factor=2, mode="linear"), True),
        (lambda z: torch.from_numpy(z.softmax(1).numpy()), True),
        (lambda z: z / 100 + 0.33, False),
        (lambda z: z.relu() / 100, False),
        (lambda z: (z * z.sigmoid()).abs() / 100, False),
        (lambda z: z.sigmoid() @ torch.full((3, 3), 0.1), False),
        (lambda z: z.softmax(1).log(), False),
        (lambda z: 30 * z.sigmoid(), False),
    ],
)
def test_probabilities_are_known_by_how_they_were_made(end, are_probabilities):
    predictor = Predictor(module := Ending(end), None, None)
    with predicting(module, None):
        predictor(toy.blobs(2)[0])
    assert predictor.probabilities == ["logits"] * are_probabilities


@pytest.mark.parametrize("selector", [Margin(), BALD(passes=3), COD()])
@pytest.mark.parametrize("through_predict", [False, True])
def test_a_softmax_changes_neither_picks_nor_metrics(selector, through_predict, monkeypatch):
    monkeypatch.setattr("al_lightning.callbacks.scoring.MOST_KEPT_VALUES", 0)  # COD reruns

    def history(end):
        options = {"predict": lambda module, x: end(module.net(x))} if through_predict else {}
        data = toy.pool(test=toy.held_out())
        loop, _, _ = toy.run(selector, module=Ending(end), data=data, **options)
        return [(set(record["picks"]), record["metrics"]) for record in loop.history]

    assert history(lambda z: z.softmax(1)) == history(lambda z: z)


@pytest.mark.parametrize("tags", [1, 3])
def test_a_sigmoid_changes_neither_picks_nor_metrics(tags):
    x, y = toy.blobs()
    dataset = TensorDataset(x, F.one_hot(y).float()[:, :tags])

    def history(end):
        module = Ending(end, tags, F.binary_cross_entropy_with_logits)
        data = PoolDataModule(dataset, test=dataset, task="multilabel", batch_size=5)
        loop, _, _ = toy.run(module=module, data=data)
        return [(set(record["picks"]), record["metrics"]) for record in loop.history]

    assert history(torch.sigmoid) == history(lambda z: z)


def test_a_saturated_softmax_is_not_taken_for_divergence():
    loop, _, _ = toy.run(module=Ending(lambda z: (1e4 * z).softmax(1)))
    assert len(loop.history) == 3


def test_a_learner_reports_the_modules_own_probabilities():
    module, x = Ending(lambda z: z.softmax(1)).eval(), toy.blobs()[0]
    guesses = Learner(x, classes=list("abc"), project="run", model=module).predict()
    assert [each[1] for each in guesses] == pytest.approx(module(x).amax(1).tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (lambda: Backbone(32), {}, r"module.head\(module\(x\)\)"),
        (lambda: Backbone(32), {"classes": list("abc")}, "embeddings"),
        (lambda: Backbone(32), {"classes": list("abc"), "new_classes": True}, "embeddings"),
        (lambda: Backbone(3), {"test": toy.held_out()}, "embeddings"),
        (lambda: Backbone(2), {"test": toy.held_out()}, "embeddings"),
        (lambda: Ending(F.normalize, 4), {"test": toy.held_out()}, "embeddings"),
        (lambda: Ending(torch.clone, 64), {"test": toy.held_out()}, "embeddings"),
        (lambda: Ending(lambda z: z.argmax(1)), {}, "hard predictions"),
        (lambda: Ending(lambda z: (z > 0).float()), {"task": "multilabel"}, "hard predictions"),
        (lambda: Ending(lambda z: z.sigmoid().round()), {"task": "binary"}, "hard predictions"),
    ],
)
def test_other_outputs_are_refused_before_a_label_is_bought(build, options, message):
    oracle = toy.Oracle()
    with pytest.raises(ValueError, match=message):
        toy.run(module=build(), data=toy.pool(**options), oracle=oracle)
    assert oracle.calls == []


@pytest.mark.parametrize(
    ("build", "data", "options"),
    [
        (lambda: Ending(torch.relu, 5), {}, {}),
        (lambda: Ending(lambda z: z, 1000), {"classes": list("abc")}, {}),
        (lambda: Ending(lambda z: z, 64), {"classes": list("abc"), "new_classes": True}, {}),
        (lambda: Ending(lambda z: z, 64), {}, {"predict": lambda module, x: module(x)}),
        (lambda: Backbone(32), {}, {"predict": lambda module, x: module.head(module(x))}),
    ],
)
def test_spare_logits_and_the_remedies_give_the_true_accuracy(build, data, options):
    loop, module, _ = toy.run(module=build(), data=toy.pool(test=toy.held_out(), **data), **options)
    x, y = toy.held_out().tensors
    logits = options.get("predict", Ending.__call__)(module.eval(), x)
    accuracy = (logits.argmax(1) == y).float().mean().item()
    assert loop.history[-1]["metrics"]["test_accuracy"] == pytest.approx(accuracy)


def test_embeddings_will_do_where_nothing_reads_logits():
    data = toy.pool(test=toy.held_out())
    loop, _, _ = toy.run(CoreSet(), module=Backbone(32), data=data, metrics=False)
    assert [record["metrics"] for record in loop.history] == [{}] * 3
    with pytest.raises(ValueError, match="embeddings"):
        toy.run(CoreSet(), module=Backbone(32), validation=0.2)
