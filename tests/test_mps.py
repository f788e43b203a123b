"""Nothing asks the device for a kernel that torch lacks on MPS, or for float64."""

import pytest
import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from al_lightning import select
from al_lightning.callbacks import Acquisition, Embedding, LossDiagnostics
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import ORCA, FixMatch
from al_lightning.ops import views
from al_lightning.ops.whitening import WhitenedViews
from al_lightning.recipes import on_features, on_images
from al_lightning.selection import COD, USL, CoreSet, MaxHerding, TypiClust, UncertaintyHerding
from tests import toy
from tests.mps import as_on_mps
from tests.selection.test_selector_contract import every_selector, inputs_for
from tests.test_method_contract import build, data_for, every_method


def images(count=40):
    return torch.randint(256, (count, 3, 16, 16), dtype=torch.uint8)


@pytest.mark.parametrize("work", [Tensor.double, Tensor.to_mkldnn])
def test_a_fault_is_noticed_on_the_device_only(work):
    matrix = torch.eye(3)
    with as_on_mps():
        work(matrix.cpu() + 1)
    with pytest.raises(AssertionError, match="float64|no kernel"), as_on_mps():
        work(matrix.cpu().to(matrix.device))


@every_selector
@pytest.mark.parametrize("labeled", [0, 9])
def test_selectors(selector, labeled):
    inputs, labels = inputs_for(selector, 300), torch.arange(labeled) % 4
    with as_on_mps():
        select(selector, 10, labeled=range(labeled), labels=labels, **inputs)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("kind", [USL, TypiClust, MaxHerding, UncertaintyHerding])
def test_selectors_over_several_tiles(kind, exact):
    inputs = inputs_for(selector := kind(exact=exact), 4200)
    with as_on_mps():
        select(selector, 10, labeled=range(5), **inputs)


@every_method
def test_methods(name):
    module = build(name)
    data = data_for(steps_per_epoch=2, val=toy.held_out(), test=toy.held_out())
    loop = Acquisition(CoreSet(), [12, 16], 2)
    with as_on_mps():
        toy.trainer(loop).fit(module, datamodule=data)


def test_estimating_the_number_of_classes():
    module, data = ORCA(nn.Identity(), 3), data_for(steps_per_epoch=1)
    with as_on_mps():
        toy.trainer(max_epochs=1).fit(module, datamodule=data)


def test_a_loop_that_validates_and_diagnoses():
    module, data = FixMatch(toy.network()), toy.pool(steps_per_epoch=1)
    loop = Acquisition(COD(), [10, 20], 1, validation=0.2)
    with as_on_mps():
        toy.trainer(loop, LossDiagnostics()).fit(module, datamodule=data)


@pytest.mark.parametrize("kind", ["plain", "weak", "strong", "contrastive", "neighbour"])
def test_views(kind):
    pixels, rows, masks = images(256), toy.blobs()[0], images(256)[:, 0]
    cases = [
        (views.GenericViews(), rows, None),
        (views.GenericViews(), pixels / 255, None),
        (views.ImageViews(), pixels, None),
        (views.ImageViews(shared_flip=True, reflect=False), pixels, None),
        (views.SegmentationViews(crop=(8, 8)), pixels, masks),
        (WhitenedViews.fitted(views.ImageViews(), pixels), pixels, None),
    ]
    with as_on_mps():
        for view, inputs, labels in cases:
            view([inputs], [kind], labels)


def test_the_recipe_on_features():
    x, y = toy.blobs()
    with as_on_mps():
        module, data, loop = on_features(x, 3, [6, 12], y=y, test=(x, y), source=(x + 1, y))
        toy.trainer(loop, limit_train_batches=2).fit(module, datamodule=data)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_the_recipe_on_images(fine_tune):
    pool = PoolDataModule(TensorDataset(images(), toy.blobs(40)[1]), views=views.ImageViews())
    encoder = Embedding(nn.Conv2d(3, 8, 3), cache=None)
    with as_on_mps():
        module, data, loop = on_images(pool, 3, [6, 12], encoder=encoder, fine_tune=fine_tune)
        toy.trainer(loop, limit_train_batches=2).fit(module, datamodule=data)
