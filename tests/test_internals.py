"""Each reach into Lightning's private parts by itself, so that a new release shows which broke."""

import ast
import re
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from al_lightning.core import internals
from al_lightning.core.namespaces import pl
from al_lightning.methods import Method
from tests import toy

ROOT = Path(__file__).parents[1]
NOT_LIGHTNINGS = {
    "_foreach_copy_",
    "_foreach_lerp_",
    "_version",
    "_orig_mod",
    "_make",
    "_replace",
    "_fields",
    "_asdict",
}


def fit(lightning, epochs=2, path=None, **hooks):
    """Four batches an epoch. Each hook takes the Trainer."""
    methods = {name: lambda _, t, *a, h=hook, **k: h(t) for name, hook in hooks.items()}
    callback, module = type("Hooks", (lightning.Callback,), methods)(), toy.users_module(lightning)
    module.train_dataloader = lambda: DataLoader(TensorDataset(*toy.blobs(module.rows)), 5)
    module.rows, module.configure_optimizers = 20, lambda: torch.optim.SGD(module.parameters())
    trainer = toy.trainer(callback, lightning=lightning, max_epochs=epochs)
    trainer.fit(module, ckpt_path=path)
    return trainer


def test_no_other_file_reaches_into_private_parts():
    found = set()
    for package in ("al_lightning", "callbacks", "datamodules"):
        for path in set((ROOT / package).rglob("*.py")) - {
            *(ROOT / "al_lightning/core/internals").iterdir()
        }:
            for node in ast.walk(ast.parse(path.read_text())):
                match node:
                    case ast.Attribute(value=ast.Name("self" | "Heads")):
                        pass
                    case ast.Attribute(attr=name) | ast.Call(
                        ast.Name("getattr" | "setattr"), [_, ast.Constant(name), *_]
                    ) if re.fullmatch(r"_[^_].*|.*_loop", name):
                        found.add(name)
    assert found == NOT_LIGHTNINGS


def test_epoch_limits(lightning):
    trainer = toy.trainer(lightning=lightning, max_epochs=7)
    with internals.epoch_limits(trainer, 2, 3):
        assert (trainer.min_epochs, trainer.max_epochs) == (2, 3)
    assert (trainer.min_epochs, trainer.max_epochs) == (None, 7)


def patched(lightning, patch, epochs=2, **hooks):
    with ExitStack() as patches:
        return fit(lightning, epochs, setup=lambda t: patches.enter_context(patch(t)), **hooks)


@pytest.mark.parametrize(
    ("around", "inside"),
    [(internals.around_optimizers, []), (internals.around_epoch_end, ["saved"])],
)
def test_hooks_around_optimizers_and_an_epochs_end(lightning, around, inside):
    def wrapper(original, *arguments):
        events.append("before")
        original(*arguments)
        events.append("after")

    events = []
    patched(
        lightning,
        lambda t: around(t, wrapper),
        1,
        on_save_checkpoint=lambda _: events.append("saved"),
    )
    assert events[: len(inside) + 2] == ["before", *inside, "after"]


def test_rebuild_train_loader(lightning):
    def grow(trainer):
        trainer.lightning_module.rows = 30
        internals.rebuild_train_loader(trainer)

    assert fit(lightning, on_train_epoch_end=grow).global_step == 4 + 6


def test_whole_checkpoint_and_resume_from(lightning):
    checkpoint = internals.whole_checkpoint(fit(lightning, 2))
    trainer = patched(lightning, lambda t: internals.resume_from(t, lambda _: checkpoint), 3)
    assert {epoch for epoch, *_ in trainer.lightning_module.seen} == {2}


def test_end_fit(lightning):
    ended = []
    trainer = fit(lightning, on_fit_start=internals.end_fit, teardown=ended.append)
    assert (trainer.global_step, trainer.state.finished, ended) == (0, True, [trainer])


def test_epochs_trained(lightning):
    counts = []
    fit(lightning, on_train_batch_end=lambda t: counts.append(internals.epochs_trained(t)))
    assert counts == [0, 0, 0, 1, 1, 1, 1, 2]


@pytest.mark.filterwarnings("ignore:You're resuming")
def test_close_restored_epoch(lightning):
    fit(lightning, 1, on_train_batch_end=lambda t: t.global_step == 2 and t.save_checkpoint("half"))
    trainer = fit(lightning, 2, "half", on_train_start=internals.close_restored_epoch)
    assert [epoch for epoch, *_ in trainer.lightning_module.seen] == [1] * 4


@pytest.mark.parametrize("strategy", ["auto", "ddp", "ddp_spawn", "ddp_fork"])
def test_trains_in_child_processes(lightning, strategy):
    trainer = toy.trainer(lightning=lightning, strategy=strategy)
    assert internals.trains_in_child_processes(trainer) == strategy.startswith("ddp_")


class Noting(Method):
    def __init__(self):
        super().__init__(nn.Identity())
        self.by_cli = internals.built_by_cli()


def test_built_by_cli(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["program"])
    cli = import_module(f"{pl.__name__}.cli").LightningCLI(Noting, run=False)
    assert (cli.model.by_cli, Noting().by_cli) == (True, False)


def test_inference(lightning):
    def probe(trainer):
        with internals.inference(trainer):
            states.append((trainer.training, torch.is_grad_enabled(), compiling()))
        states.append((trainer.training, torch.is_grad_enabled(), compiling()))

    states = []
    compiled = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")

    def compiling():
        return bool(compiled(torch.zeros(())))

    fit(lightning, 1, on_train_epoch_end=probe)
    assert states == [(False, False, False), (True, True, True)]


def test_inference_alone(lightning):
    module = toy.users_module(lightning)
    with internals.inference_alone(module):
        assert (module.trainer.training, torch.is_grad_enabled()) == (False, False)
    with pytest.raises(RuntimeError, match="not attached"):
        _ = module.trainer
