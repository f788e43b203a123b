"""The recipes' runs and checkpoints, as the release stored them."""

import tarfile
from pathlib import Path

import pytest
import torch

from tests.released.recipe_runs import KINDS, TRUTH, fit, recipe


@pytest.fixture(params=KINDS)
def kind(request, monkeypatch):
    with tarfile.open(Path(__file__).with_name("bcfead4-recipes.tar.xz")) as archive:
        archive.extractall(filter="data")
    monkeypatch.chdir(request.param)
    return request.param


def test_a_checkpoint_predicts_as_it_did(kind):
    module, _, _, inputs = recipe(kind, [3, 6])
    module.load_state_dict(torch.load("last.ckpt", weights_only=False)["state_dict"])
    torch.testing.assert_close(module.eval()(inputs), torch.load("reported.pt")["logits"])


@pytest.mark.parametrize("budgets", [[3, 6], [3, 6, 9]])
def test_a_run_goes_on_with_its_labels(kind, budgets):
    module, data, loop, inputs = recipe(kind, budgets)
    fit(module, data, loop)
    assert [each["labels"] for each in loop.history][-1] == budgets[-1]
    assert set(data.pool.labels) >= {n for each in torch.load("reported.pt")["picks"] for n in each}
    assert torch.equal(module(inputs).argmax(1), TRUTH)
