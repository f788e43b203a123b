import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from al_lightning.labels import Ledger
from al_lightning.ops.graph import Graph
from al_lightning.ops.views import ImageViews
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
    data.steps_per_epoch = min(data.steps_per_epoch, 20)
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


def test_a_source_of_features_serves_before_and_after_the_fit():
    (x, y), (others, theirs) = clusters(), clusters(seed=1)
    recipe = on_features(x, 4, [1, 2], y=y, source=(others + 1, theirs))
    assert (recipe[0](x).argmax(1) == y).float().mean() > 0.95
    assert (fit(recipe)[0](x).argmax(1) == y).float().mean() > 0.95


@pytest.mark.parametrize("as_folder", [True, False])
def test_a_source_of_images(as_folder):
    squares([f"{number}.png" for number in range(30)])
    for number in range(9):
        square(f"older/{CLASSES[number % 3]}/{number}.png", number, 100 + number)
    images, older = (
        ImageFolderDataModule(each, classes=CLASSES, image_size=8) for each in ("images", "older")
    )
    pixels, classes = older.datasets.splits.train.tensors
    source, encoder = "older" if as_folder else (pixels, classes), nn.Conv2d(3, 8, 3)
    options = {"source": source, "oracle": lambda ids: map(colour_of, ids)}
    module, _ = fit(on_images(images, 3, [1], encoder=encoder, **options))
    assert torch.equal(module(pixels).argmax(1), classes)


def test_a_checkpoint_restores_the_head_and_weights_can_be_reset():
    x, y = clusters()
    module, _ = fit(on_features(x, 4, [4, 9], y=y, reset_weights=True))
    fresh = on_features(x, 4, [4, 9], y=y)[0]
    fresh.load_state_dict(module.state_dict())
    assert torch.equal(fresh(x), module(x))
    assert (module(x).argmax(1) == y).float().mean() > 0.98


def test_a_tuned_encoder_learns_what_its_frozen_features_lack():
    """The class is in the third channel, to which the encoder starts out blind."""
    y, pixels = torch.arange(200) % 2, torch.randint(100, (200, 3, 4, 4), dtype=torch.uint8)
    pixels[y == 1, 2] += 150

    def accuracy(fine_tune):
        torch.manual_seed(0)
        (encoder := nn.Conv2d(3, 8, 1)).weight.data[:, 2] = 0
        pool = PoolDataModule(TensorDataset(pixels, y), views=ImageViews(), steps_per_epoch=20)
        module, _ = fit(on_images(pool, 2, [20, 40], encoder=encoder, fine_tune=fine_tune))
        return (module(pixels).argmax(1) == y).float().mean()

    assert accuracy(False) < 0.75 < 0.95 < accuracy(0.02)
