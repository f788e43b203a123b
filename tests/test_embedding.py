import os
import signal
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning import select
from al_lightning.callbacks import Acquisition, Embedding
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from al_lightning.selection import USL, CoreSet
from tests import toy
from tests.processes import DDP, in_process, on_two_ranks
from tests.test_image_datamodules import flat_folder, save

PROBE = 1  # each call also encodes one fixed input, to tell encoders apart


class Counting(nn.Module):
    def __init__(self, inputs=toy.WIDTH, seed=0, scale=1, die_after=None):
        super().__init__()
        torch.manual_seed(seed)
        self.layer, self.dropout = nn.Linear(inputs, 4), nn.Dropout()
        self.scale, self.rows, self.die_after = scale, 0, die_after

    def forward(self, x):
        if self.die_after and self.rows > self.die_after:
            os.kill(os.getpid(), signal.SIGKILL)
        self.rows += len(x)
        return self.scale * self.dropout(self.layer(x.flatten(1)))


def test_it_gives_the_encoders_outputs_in_eval_mode():
    encoder = Counting()
    features = Embedding(encoder)(toy.pool())
    assert encoder.training
    torch.testing.assert_close(features, encoder.eval()(toy.blobs()[0]))
    inner = Embedding(Counting(scale=2), layer="layer", cache=None)(toy.pool())
    assert torch.equal(inner, features)


def test_only_new_and_changed_files_are_encoded():
    def embed():
        encoder = Counting(3 * 8 * 8)
        features = Embedding(encoder)(ImageFolderDataModule("images", image_size=8))
        return features, encoder.rows - PROBE

    flat_folder(10)
    before, encoded = embed()
    assert (encoded, embed()[1]) == (10, 0)
    save("images/003.png", "green", 77)
    save("images/new.png", "red", 99)
    Path("images/009.png").rename("images/009 renamed.png")
    after, encoded = embed()
    assert encoded == 2
    assert (after[:10] != before).any(1).nonzero().flatten().tolist() == [3]


@pytest.mark.parametrize(
    ("encoder", "data"),
    [({"seed": 1}, {}), ({"scale": 2}, {}), ({}, {"eval_transform": torch.neg})],
)
def test_the_cache_never_serves_another_encoder_or_preprocessing(encoder, data):
    Embedding(Counting())(toy.pool())
    cached, fresh = (
        Embedding(Counting(**encoder), cache=cache)(toy.pool(**data))
        for cache in ("al_cache", None)
    )
    assert torch.equal(cached, fresh)


def _killed():
    from al_lightning.core import cache

    cache._SECONDS_BETWEEN_WRITES = 0
    Embedding(Counting(die_after=50))(toy.pool())


def test_it_goes_on_after_a_kill():
    assert in_process(_killed) == -signal.SIGKILL
    encoder = Counting()
    features = Embedding(encoder)(toy.pool())
    assert encoder.rows - PROBE == 51
    assert torch.equal(features, Embedding(Counting(), cache=None)(toy.pool()))


def _run_on(flags):
    encoder = Counting()
    loop = Acquisition(CoreSet(), [10, 20], 1, first=USL(), features=Embedding(encoder, cache=None))
    toy.trainer(loop, **flags).fit(toy.users_module(), datamodule=toy.pool())
    return toy.picks(loop), encoder.rows


def test_selectors_use_it_in_place_of_the_module_and_ranks_share_the_work():
    (first, second), rows = _run_on({})
    features = Embedding(Counting())(toy.pool())
    assert second == select(CoreSet(), 10, features=features, labeled=first).tolist()
    assert rows == 101
    assert on_two_ranks(_run_on, DDP) == [([first, second], 51), ([first, second], 50)]


def test_a_timm_model_gets_its_own_normalisation(monkeypatch):
    timm = pytest.importorskip("timm")
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **k: create(name, **k))
    embedding = Embedding("test_vit.r160_in1k", size=32)
    flat_folder(3)
    data = ImageFolderDataModule("images", image_size=32)
    images = data.datasets.scoring.tensors[0]
    expected = embedding.encoder.model.eval()(images / 127.5 - 1)
    torch.testing.assert_close(embedding(data, "cpu"), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(embedding(PoolDataModule(TensorDataset(images)), "cpu"), expected)
    with pytest.raises(ValueError, match="normalises images itself"):
        embedding(PoolDataModule(TensorDataset(images - 128.0)))
    with pytest.raises(ValueError, match="no pretrained model named"):
        Embedding("resnet18.misspelt")
