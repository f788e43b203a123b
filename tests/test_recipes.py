import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from al_lightning.datamodules import ImageFolderDataModule
from al_lightning.labels import Ledger
from al_lightning.ops.graph import Graph
from al_lightning.recipes import on_features, on_images
from tests import toy
from tests.processes import DDP, on_two_ranks
from tests.projects import CLASSES, colour_of, square, squares


def clusters(sizes=(200, 200, 60, 20), seed=0):
    y = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return torch.randn(len(y), 16, generator=torch.Generator().manual_seed(seed)) + 7 * F.one_hot(
        y, 16
    ), y


def fit(recipe, **flags):
    module, data, loop = recipe
    data.steps_per_epoch = 40
    toy.trainer(loop, **flags).fit(module, datamodule=data)
    return module, loop


def test_smoothing_matches_a_dense_matrix():
    points, values = torch.randn(30, 3), torch.randn(30, 2)
    edges = torch.zeros(30, 30).scatter_(
        1, torch.cdist(points, points).topk(5, largest=False).indices[:, 1:], 1
    )
    walk = F.normalize(edges + edges.T, p=1)
    torch.testing.assert_close(
        Graph.of(points, 4, torch.Generator()).smooth(values, 2), walk @ walk @ values
    )


def test_spreading_is_kernel_ridge_regression(monkeypatch):
    x, y = clusters()
    shape, rows = Geometry(x, 0), torch.arange(0, len(x), 12)
    kernel = (
        (0.8 * (torch.einsum("ivd,jvd->ijv", shape.views, shape.views[rows]) - 1)).exp().mean(2)
    )
    expected = kernel @ torch.linalg.solve(
        kernel[rows] + 0.05 * torch.eye(len(rows)), F.one_hot(y[rows], 5).float()
    )
    torch.testing.assert_close(shape.regress(rows, y[rows], 5), expected, atol=0.02, rtol=0)
    monkeypatch.setattr(geometry, "_MOST_BASIS_ROWS", 30)
    assert (shape.regress(rows, y[rows], 5).argmax(1) == y).float().mean() > 0.95


@pytest.mark.parametrize("scale", [1, 1e-20, 1e20])
def test_a_few_labels_classify_unequal_classes_and_an_absent_one(scale):
    (x, y), (x_test, y_test) = clusters(), clusters(seed=1)
    module, _ = fit(on_features((scale * x).numpy(), 5, [4, 8], oracle=lambda ids: y[ids]))
    assert (module(scale * x_test).argmax(1) == y_test).float().mean() > 0.98
    assert module((scale * x_test).numpy()).shape == (480, 5)


@pytest.mark.parametrize(
    "x", [torch.eye(2, 4).repeat(10, 1), torch.randn(3, 50), torch.randn(20, 1)]
)
def test_degenerate_pools(x):
    module, _ = fit(on_features(x, 2, [1, 3], oracle=lambda ids: [each % 2 for each in ids]))
    assert module(x).isfinite().all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": torch.ones(5)}, "shape"),
        ({"x": np.full((5, 2), np.nan)}, "NaN"),
        ({"x": torch.ones(20, 4)}, "nothing to tell them apart by"),
        ({"x": torch.zeros(20, 4)}, "nothing to tell them apart by"),
        ({"num_classes": 1}, "at least 2"),
        ({"y": [0, 1]}, "each of 5 rows"),
        ({"test": (torch.ones(2, 3), [0, 1])}, r"test must have shape \(samples, 2\)"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        on_features(**{"x": torch.randn(5, 2), "num_classes": 2, "budgets": [2]} | changes)


def _run(flags, budgets, ledger):
    x, y = clusters()
    module, loop = fit(
        on_features(x, 4, budgets, y=y, test=clusters(seed=1), ledger=ledger), **flags
    )
    return toy.picks(loop), module.state_dict(), loop.history[-1]["metrics"]["test_accuracy"]


def test_it_resumes_and_runs_on_two_ranks():
    unbroken = _run({}, [4, 8, 12], "a.db")
    _run({}, [4, 8], "b.db")
    resumed = _run({}, [4, 8, 12], "b.db")
    first, second = on_two_ranks(_run, DDP, [4, 8], "c.db")
    for one, other in [(unbroken, resumed), (first, second)]:
        assert one[0] == other[0]
        assert toy.same_weights(one[1], other[1])
        assert one[2] > 0.98


@pytest.mark.parametrize("fine_tune", [False, True])
def test_on_images(fine_tune):
    squares([f"{number}.png" for number in range(40)])
    for number in range(6):
        square(f"test/{CLASSES[number % 3]}/{number}.png", number, 100 + number)
    images = ImageFolderDataModule(
        "images", test="test", classes=CLASSES, image_size=8, batch_size=8
    )
    encoder = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
    before = encoder[0].weight.clone()
    module, loop = fit(
        on_images(
            images,
            3,
            [3, 6],
            encoder=encoder,
            fine_tune=fine_tune,
            oracle=lambda ids: map(colour_of, ids),
        )
    )
    assert loop.history[-1]["metrics"]["test_accuracy"] == 1
    assert all(
        label == colour_of(name) for name, label in Ledger(loop.ledger_path).labels().items()
    )
    pixels, classes = images.datasets.splits.test.tensors
    assert torch.equal(module(pixels).argmax(1), classes)
    assert torch.equal(encoder[0].weight, before) != fine_tune
    assert encoder[1].num_batches_tracked == 0
