"""Our modules leave Python, or are copied, as a plain LightningModule would."""

import pickle
from copy import deepcopy

import onnxruntime
import pytest
import timm
import torch
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition, Embedding
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from al_lightning.ops import views
from al_lightning.ops.views import ImageViews
from al_lightning.recipes import on_features, on_images
from al_lightning.selection import Random
from tests import toy
from tests.test_method_contract import NAMES, build, data_for

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def pictures():
    return TensorDataset(torch.randint(256, (40, 3, 8, 8), dtype=torch.uint8), toy.blobs(40)[1])


def parts(name):
    """A module, its datamodule, its loop and some inputs."""
    x, y = toy.blobs(40)
    if name == "on_features":
        return *on_features(x, 3, [6, 12], y=y), x
    if name == "on_images":
        pool, x = PoolDataModule(pictures(), views=ImageViews()), pictures().tensors[0]
        return *on_images(pool, 3, [6, 12], encoder=Embedding(nn.Conv2d(3, 8, 3), cache=None)), x
    return build(name), data_for(), Acquisition(Random(), [12, 16], 1), x


@pytest.fixture(params=[None, "pytorch_lightning", "lightning.pytorch"])
def fitted_by(request):
    return request.param and pytest.importorskip(request.param)


@pytest.fixture(params=[*NAMES, "on_features", "on_images"])
def module_and_inputs(request, fitted_by):
    module, data, loop, x = parts(request.param)
    if fitted_by:
        toy.trainer(loop, lightning=fitted_by, limit_train_batches=2).fit(module, datamodule=data)
    return module.eval(), x


def assert_same(outputs, module, inputs):
    torch.testing.assert_close(torch.as_tensor(outputs), module(inputs), atol=1e-4, rtol=1e-4)


def test_a_trace_is_saved_and_takes_another_batch_size(module_and_inputs):
    module, x = module_and_inputs
    module.to_torchscript("traced.pt", method="trace", example_inputs=x[:4])
    assert_same(torch.jit.load("traced.pt")(x[4:]), module, x[4:])


def test_copies_predict_alike(module_and_inputs):
    module, x = module_and_inputs
    copies = [deepcopy(module), pickle.loads(pickle.dumps(module))]
    for each in (module, *copies):
        torch.manual_seed(0)  # lazy heads draw their weights in the first call
        assert_same(each(x), module, x)
        assert dict(each.named_parameters()).keys() == dict(module.named_parameters()).keys()


def test_the_example_is_what_forward_takes_and_the_module_is_left_as_it_was(lightning):
    module = Supervised(nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(192, 3)))
    data = PoolDataModule(pictures(), views=ImageViews(), labeled=range(8))
    trainer = toy.trainer(lightning=lightning, max_epochs=1)
    trainer.fit(module, datamodule=data)
    module.network[1].train()
    x = module.example_input_array = torch.randn(2, 3, 8, 8)
    traced = module.to_torchscript(method="trace")
    assert module.trainer is trainer
    assert module.network[1].training
    assert not module.training
    assert_same(traced(x), module.eval(), x)


def test_a_lazy_projector_that_was_sized_in_inference_mode_can_be_trained():
    module = build("SimCLR").eval()
    with torch.inference_mode():
        module(toy.blobs()[0])
    toy.trainer(max_epochs=1).fit(module.train(), datamodule=data_for())


@pytest.mark.slow
def test_torch_export_takes_any_batch_size(module_and_inputs):
    module, x = module_and_inputs
    module(x)  # torch exports no lazy layer before its first call
    program = torch.export.export(module, (x[:4],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    assert_same(program.module()(x[4:]), module, x[4:])


@pytest.mark.slow
def test_onnxruntime_gives_the_same_outputs(module_and_inputs):
    module, x = module_and_inputs
    module.to_onnx("model.onnx", x[:4], input_names=["x"], dynamic_axes={"x": {0: "batch"}})
    (outputs,) = onnxruntime.InferenceSession("model.onnx").run(None, {"x": x[4:].numpy()})
    assert_same(outputs, module, x[4:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "fine_tune", "view"),
    [(4, False, ImageViews()), (16, True, ImageViews()), (8, False, None)],
)
def test_an_encoder_by_name_is_exported_with_its_resizing(size, fine_tune, view, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **k: create(name, **k))
    pool, encoder = PoolDataModule(pictures(), views=view), Embedding("resnet10t", size=size)
    module, data, loop = on_images(pool, 3, [6], encoder=encoder, fine_tune=fine_tune)
    toy.trainer(loop, limit_train_batches=1).fit(module, datamodule=data)
    x = pictures().tensors[0]
    views._scale_and_offset.cache_clear()  # as in a process that has only loaded the module
    assert_same(torch.export.export(module, (x,)).module()(x), module, x)
    assert_same(module.to_torchscript(method="trace", example_inputs=x)(x), module, x)
    module.to_onnx("model.onnx", x, input_names=["x"])
    (outputs,) = onnxruntime.InferenceSession("model.onnx").run(None, {"x": x.numpy()})
    assert_same(outputs, module, x)


def test_a_users_module_is_summarised_and_traced_with_what_its_forward_takes():
    class Users(type(toy.users_module())):
        def forward(self, images):
            return self.net(images.flatten(1)[:, : toy.WIDTH])

    module, data = Users(), PoolDataModule(pictures(), views=ImageViews(), labeled=range(8))
    module.example_input_array = images = torch.randn(4, 3, 8, 8)
    toy.trainer(max_epochs=1, enable_model_summary=True).fit(module, datamodule=data)
    assert torch.equal(module.to_torchscript(method="trace")(images), module.eval()(images))
