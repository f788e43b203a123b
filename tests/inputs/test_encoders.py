"""Image encoders by name, half precision, arrays, and what keys a cache."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy.sparse import csr_array
from torch import nn

from al_lightning import Learner
from al_lightning.callbacks import Embedding
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from al_lightning.inputs import embedding
from al_lightning.inputs.array import Array
from al_lightning.inputs.encoders import ArrayEncoder, ImageEncoder
from al_lightning.inputs.encoders.pretrained import pretrained
from al_lightning.inputs.folder import Folder
from al_lightning.project import load_classifier
from al_lightning.recipes import on_features
from al_lightning.recipes.geometry import Outline
from tests import toy
from tests.projects import CLASSES, squares

NAMES = [f"{number}.png" for number in range(9)]


def timm_folder(architecture="test_vit"):
    model = timm.create_model(architecture).eval()
    Path("model").mkdir(exist_ok=True)
    config = {"architecture": architecture, "pretrained_cfg": model.pretrained_cfg}
    Path("model/config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), "model/model.safetensors")
    return model


def embedded(**options):
    steps = ImageEncoder(cache=Path("cache"), **options).steps(Folder(Path("images")), NAMES)
    return torch.cat([step.features for step in steps])


@pytest.mark.parametrize("name", ["model", "local-dir:model"])
def test_a_timm_folder_gets_its_own_size_and_normalisation(name):
    model, images = timm_folder(), torch.rand(2, 3, 160, 160)
    expected = model.forward_head(model.forward_features(2 * images - 1), pre_logits=True)
    torch.testing.assert_close(pretrained(name)(images), expected, atol=1e-4, rtol=0)


def test_an_asked_size_is_honoured_in_whole_patches():
    timm_folder()
    assert [pretrained("model", size).size for size in (320, 40)] == [320, 48]
    with pytest.raises(ValueError, match="config.json of the encoder local-dir:absent"):
        pretrained("local-dir:absent")


def test_a_size_that_the_model_cannot_take_is_refused(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **k: create(name, **k))
    with pytest.raises(ValueError, match="cannot encode images of 16 pixels"):
        pretrained("inception_v3.tv_in1k", 16)


def test_a_transformers_classifier_gives_its_class_token_under_its_own_preprocessing():
    library = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = library.ViTForImageClassification(library.ViTConfig(image_size=32, **sizes)).eval()
    processor = library.ViTImageProcessor(size=32, image_mean=[0.1, 0.4, 0.7], image_std=[0.3] * 3)
    for each in (model, processor):
        each.save_pretrained("model")
    pixels = torch.randint(256, (3, 32, 32), dtype=torch.uint8)
    inputs = processor(Image.fromarray(pixels.permute(1, 2, 0).numpy()), return_tensors="pt")
    expected = model.vit(**inputs).last_hidden_state[:, 0]
    torch.testing.assert_close(pretrained("model")(pixels[None] / 255), expected, atol=1e-4, rtol=0)
    assert pretrained("model", 64)(pixels[None] / 255).shape == (1, 16)


@pytest.mark.parametrize("change", [{"size": 48}, {"fit": "crop"}, "weights"])
def test_the_cache_is_keyed_by_all_that_shapes_a_vector(change):
    squares([])
    Path("images").mkdir()
    for name in NAMES:
        Image.effect_noise((40, 20), 60).save(f"images/{name}")
    timm_folder()
    before = embedded(name="model", size=32)
    assert torch.equal(embedded(name="model", size=32), before)
    if change == "weights":
        change = timm_folder() and {}
    assert not torch.allclose(embedded(**{"name": "model", "size": 32} | change), before, atol=0.01)


def test_new_weights_under_an_old_name_are_not_mixed_with_the_old(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **k: create(name, **k))
    squares(NAMES[:4])
    embedded(name="test_vit", size=32)
    squares(NAMES)
    torch.manual_seed(1)
    with pytest.raises(ValueError, match="weights of test_vit have changed"):
        embedded(name="test_vit", size=32)
    assert len(embedded(name="test_vit", size=32)) == 9


def test_an_encoder_by_name_sees_the_files_and_not_a_small_copy():
    timm_folder()
    squares(NAMES)
    small, large = (ImageFolderDataModule("images", image_size=side) for side in (2, 32))
    encoder = Embedding("model", size=32, exact=True, cache=None)
    torch.testing.assert_close(encoder(small), encoder(large), atol=1e-4, rtol=0)


def test_cached_token_vectors_are_found_in_any_order_and_never_stale():
    class Words(nn.Module):
        def __init__(self, reduce):
            super().__init__()
            torch.manual_seed(0)
            self.table, self.reduce, self.rows = nn.Embedding(50, 4), reduce, 0

        def forward(self, tokens):
            self.rows += len(tokens)
            return self.reduce(self.table(tokens), 1)

    tokens = torch.randint(1, 50, (30, 5))
    Embedding(Words(torch.mean))(PoolDataModule(list(tokens)))
    Embedding(again := Words(torch.mean))(PoolDataModule(list(tokens.flip(0))))
    assert again.rows == 1
    changed = Words(torch.amax)
    assert torch.equal(Embedding(changed)(PoolDataModule(list(tokens))), changed(tokens))


@pytest.mark.parametrize(("spread", "halved"), [(1, True), (1e-3, False)])
def test_half_precision_is_used_only_where_samples_differ_by_more(spread, halved, monkeypatch):
    monkeypatch.setattr(embedding, "has_bfloat16", lambda device: True)
    network, batch = nn.Linear(64, 64), 1 + spread * torch.randn(8, 64)
    precision = embedding.Precision(torch.device("cpu"), exact=False)
    assert torch.equal(precision(network, batch), network(batch))
    assert torch.equal(precision(network, batch), network(batch)) != halved
    exact = embedding.Precision(torch.device("cpu"), exact=True)
    assert all(torch.equal(exact(network, batch), network(batch)) for _ in range(2))


def test_the_geometry_is_made_again_when_the_features_change(monkeypatch):
    made, build = [], Outline.of
    monkeypatch.setattr(Outline, "of", lambda *a, **k: made.append(1) or build(*a, **k))
    squares(NAMES)
    for size in (8, 8, 6):
        Learner("images", CLASSES, project="project", encoder="encoder.pt", size=size).ask(1)
    assert len(made) == 2


@pytest.mark.parametrize("count", [5, 300])
def test_constant_features_get_a_message(count):
    with pytest.raises(ValueError, match="nothing to tell them apart by"):
        Outline.of(torch.rand(384) + 1e-9 * torch.randn(count, 384), 0)


def encoded(values):
    (encoder := ArrayEncoder()).fit(array := Array(values))
    return encoder(array.values)


def test_embeddings_pass_as_they_are_and_units_do_not_matter():
    rows = torch.randn(200, 64)
    assert torch.equal(encoded(rows), rows)
    units = torch.logspace(-6, 9, 64)
    torch.testing.assert_close(encoded(rows * units), encoded(rows * units.flip(0)))
    assert encoded(rows * units)[:, :64].std(0).sub(0.8).abs().max() < 0.2


def test_a_sparse_array_is_scaled_as_its_dense_twin():
    random = np.random.default_rng(0)
    rows = np.hstack([random.random((50, 600)) < 0.05, random.normal(5e4, 1e4, (50, 2))])
    (encoder := ArrayEncoder()).fit(sparse := Array(csr_array(rows)))
    assert encoder.centre is not None and encoder.axes is not None
    torch.testing.assert_close(
        encoder(sparse.values), encoder(Array(rows).values), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("width", [1, 900])
def test_the_recipe_learns_from_size_alone_and_takes_rows_as_they_are(form, width):
    y = np.arange(200) % 2
    rows = np.zeros((200, width))
    rows[:, 0] = 1000 + 300 * y + np.random.default_rng(0).normal(0, 20, 200)
    module, data, loop = on_features(form(rows), 2, [8], y=y, test=(form(rows), y))
    toy.trainer(loop).fit(module, datamodule=data)
    assert loop.history[-1]["metrics"]["test_accuracy"] == 1
    assert module.eval()(form(rows)).argmax(1).tolist() == y.tolist()


@pytest.mark.parametrize(("frame", "size"), [((32, 32), 280), ((300, 20), 336), ((900, 700), 336)])
def test_the_default_size_follows_the_images_and_the_project_keeps_it(frame, size):
    timm_folder("test_resnet")
    config = json.loads(Path("model/config.json").read_text())
    config["pretrained_cfg"]["input_size"] = [3, 518, 518]
    Path("model/config.json").write_text(json.dumps(config))
    Path("images").mkdir()
    for name in NAMES[:3]:
        Image.effect_noise(frame, 60).save(f"images/{name}")
    Learner("images", CLASSES, project="project", encoder="model").ask(1)
    squares([f"small/{name}" for name in NAMES])
    (later := Learner("images", project="project")).teach(dict(zip(NAMES, CLASSES, strict=False)))
    later.predict()
    assert load_classifier("project").encoder.size == size


def test_a_released_project_leaves_the_size_that_a_cpu_had_by_default():
    timm_folder()
    squares(NAMES)
    ledger = Learner("images", CLASSES, project="project").ledger
    ledger.update_settings(encoder="model", size=112)
    Learner("images", project="project", say=(said := []).append).ask(1)
    assert ledger.settings()["encoding"]["size"] == 160
    assert "--size 112 keeps" in said[0]
