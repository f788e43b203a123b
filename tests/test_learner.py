"""The step-by-step API, on the default model and on a user's own."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning import Learner, select
from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from al_lightning.project import load_classifier
from al_lightning.selection import BADGE, BALD, COD, CoreSet, Margin
from tests import toy
from tests.processes import on_two_ranks
from tests.projects import CLASSES, colour_of, square, squares

X, Y = toy.blobs(300)
X = X + 3 * nn.functional.one_hot(Y, toy.WIDTH)


def truth(ids):
    return {each: CLASSES[Y[each]] for each in ids}


def learner(**options):
    return Learner(options.pop("samples", X.numpy()), CLASSES, project="project", **options)


def test_ask_teach_predict_and_go_on_another_day():
    for _ in range(3):
        (today := learner()).teach(truth(today.ask(10)), by="Ana")
    labels, guesses = learner().labels(), learner().predict()
    assert labels == truth(labels)
    assert (len(labels), len(labels.validation)) == (30, 4)
    assert np.mean([guess == CLASSES[y] for (guess, _), y in zip(guesses, Y, strict=True)]) > 0.97
    assert learner().predict(X[:5]) == load_classifier("project").predict(X[:5]) == guesses[:5]


def test_asking_one_at_a_time_drains_the_pool_and_still_measures():
    small = learner(samples=X[:20], validation=0.25)
    asked = [each for _ in range(21) for each in small.ask(1)]
    assert sorted(asked) == small.pending() == list(range(20))
    small.teach(truth(asked))
    assert (len(small.labels().validation), small.pending()) == (5, [])


def test_the_default_model_never_sees_a_validation_sample_or_its_copy():
    doubled = learner(samples=X.repeat(2, 1), validation=0.3)
    doubled.teach(truth(each % 300 for each in doubled.ask(30)))
    doubled.ask(30)
    head = load_classifier("project").head
    validation = {s % 300 for each in doubled.ledger.requests().values() for s in each.validation}
    silent = {row for row in range(300) if not head.guesses[row].any()}
    assert (len(validation), silent, len(head.basis)) == (18, validation, 21)


def test_the_seed_decides_and_global_state_is_left_alone():
    def picks(project, seed):
        own = Learner(X, CLASSES, project=project, seed=seed, selector=BADGE())
        own.teach(truth(range(9)))
        return own.ask(10)

    before = torch.get_rng_state()
    with torch.inference_mode():
        assert picks("a", 0) == picks("b", 0) != picks("c", 1)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("selector", [Margin(), CoreSet(), BADGE()])
def test_a_trained_module_picks_as_select_would_and_is_left_as_it_was(selector):
    module, before = toy.network(), toy.network()
    asked = Learner(TensorDataset(X, Y), project="project", model=module, selector=selector).ask(50)
    assert module.training and toy.same_weights(module, before)
    outputs = {"logits": before.eval()(X), "features": before[:-1](X)}
    assert asked == sorted(select(selector, 50, **outputs).tolist())


def test_a_modules_logits_are_in_the_order_of_its_own_classes():
    learner().teach({0: "red"})
    backwards = nn.Linear(toy.WIDTH, 3, bias=False)
    backwards.weight.data = torch.eye(3, toy.WIDTH).flip(0)
    own = Learner(X, CLASSES[::-1], project="project", model=backwards)
    assert [guess for guess, _ in own.predict(X[:20])] == [*truth(range(20)).values()]
    own.teach({np.int64(1): torch.tensor(0)})
    assert own.labels() == {0: "red", 1: "blue"}
    assert own.datamodule().pool.labels == {0: 2, 1: 0}


def test_a_modules_transfer_hook_runs_as_in_a_fit():
    class Scaled(type(toy.users_module())):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            return batch if self.trainer.training else (-batch[0], batch[1])

    guesses = learner(model=(module := Scaled())).predict()
    assert [guess for guess, _ in guesses] == [CLASSES[n] for n in module.eval()(-X).argmax(1)]


@pytest.mark.parametrize("samples", [X, list(X), PoolDataModule(TensorDataset(X), batch_size=7)])
def test_train_ask_teach_with_a_module_of_ones_own(samples):
    module = Supervised(toy.network(), lr=0.05)
    own = learner(samples=samples, model=module, selector=BALD(4), validation=0.2)
    for _ in range(2):
        own.teach(truth(own.ask(20)))
        toy.trainer(max_epochs=20).fit(module, datamodule=(data := own.datamodule()))
    assert (len(data.pool.labels), len(data.pool.validation)) == (32, 8)
    assert np.mean([g == CLASSES[y] for (g, _), y in zip(own.predict(), Y, strict=True)]) > 0.9


def test_a_fit_goes_on_in_the_same_project_and_leaves_people_what_they_were_asked():
    own = learner(validation=0)
    own.teach(truth(own.ask(10)[:6]))
    data, asked = own.datamodule(), []
    own.teach({(sample := next(iter(own.labels()))): None})

    def oracle(ids):
        asked.extend(ids)
        return truth(ids)

    loop = Acquisition(Margin(), [12, 20], 1, oracle=oracle, ledger=own.ledger.path)
    toy.trainer(loop).fit(Supervised(toy.network()), datamodule=data)
    assert (len(asked), len(own.labels()), sample in own.labels()) == (11, 16, False)


def test_an_answer_finds_the_image_that_was_handed_out():
    squares([f"{number}.png" for number in range(9)])
    own = Learner("images", CLASSES, project="project", encoder="encoder.pt", size=8)
    shown = {name: colour_of(name) for name in own.ask(9)}
    for number in reversed(range(9)):
        Path(f"images/{number}.png").rename(f"images/{number + 1}.png")
    own.teach(shown)
    assert own.labels() == {name: colour_of(name) for name in own.ids}
    square("new.png", 2, 99)
    assert [guess for guess, _ in own.predict(["new.png", "images/1.png", "new.png"])] == [
        "blue",
        "red",
        "blue",
    ]


def _ask_in_turns():
    own = learner()
    return [each for _ in range(5) for each in own.ask(5)]


def test_two_processes_never_get_the_same_sample():
    first, second = on_two_ranks(_ask_in_turns)
    assert len({*first, *second}) == 50


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Learner(X, project="project"), "two or more classes"),
        (lambda: Learner(X, "ab", project="project"), "list of names"),
        (lambda: learner(samples="absent"), "no file or folder absent"),
        (lambda: learner(samples=TensorDataset(X)), "needs model="),
        (lambda: learner(samples=X[:, 0]), r"shape \(samples, width\)"),
        (lambda: learner(samples=X.log()), "NaN or infinite values in rows"),
        (lambda: learner(selector=BALD()), "only features and logits"),
        (lambda: learner(selector=Margin), "Expected a selector"),
        (lambda: learner(validation=1), "below 1"),
        (lambda: learner(model="resnet18"), "nn.Module"),
        (lambda: learner(model=toy.network(), selector=COD()), "two snapshots"),
        (lambda: learner(model=toy.network(2)), "3 classes, but the module gives 2"),
    ],
)
def test_bad_arguments_start_no_project(build, message):
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=message):
        build()
    assert not Path("project/ledger.sqlite").exists()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["red"], "takes a mapping"),
        ({300: "red"}, "no readable sample with the id 300"),
        ({-1: "red"}, "no readable sample"),
        ({1.5: "red"}, "not a sample's id"),
        ({1: "rde"}, "did you mean 'red'"),
        ({1: 3}, "unknown class 3"),
        ({1: 0.5}, "not a class number"),
        ({1: float("nan")}, "not a class"),
        ({1: [0, 1]}, "one class for each sample"),
    ],
)
def test_bad_answers_record_nothing(labels, message):
    own = learner()
    with pytest.raises((TypeError, ValueError), match=message):
        own.teach({0: "red"} | labels if isinstance(labels, dict) else labels)
    assert own.ledger.entries() == []
    with pytest.raises(ValueError, match="no labels to train on"):
        own.predict()


def test_the_default_model_needs_no_lightning():
    script = """
import sys, numpy
from al_lightning import Learner
learner = Learner(numpy.random.rand(50, 4), ["a", "b"], project="project")
learner.teach(dict(zip(learner.ask(4), "abab")))
learner.predict()
sys.exit("lightning" in sys.modules or "pytorch_lightning" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_modules_logits_keep_their_classes_through_merges_and_reopening():
    learner()
    module = Supervised(toy.network(), lr=0.05)
    own = Learner(X, CLASSES[::-1], project="project", model=module)
    own.teach(truth(range(60)))
    own.ledger.merge_classes("blue", into="green")
    toy.trainer(max_epochs=30).fit(module, datamodule=own.datamodule())
    guesses = Learner(X, project="project", model=module).predict(new_samples=X[:20])
    assert [guess for guess, _ in guesses] == [CLASSES[min(y, 1)] for y in Y[:20]]


def test_new_samples_are_prepared_as_the_pools_are():
    data = PoolDataModule(list(X), eval_transform=torch.neg)
    own = learner(samples=data, model=toy.network())
    assert own.predict(X) == own.predict(list(X)) == own.predict()


def test_with_a_module_too_a_folder_may_change_while_it_is_open():
    squares(["a.png", "b.png"])
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    own = Learner("images", CLASSES, project="project", model=model, size=8)
    own.teach({"a.png": "red"})
    Path("images/a.png").rename("images/z.png")
    Path("images/b.png").unlink()
    square("images/c.png", 2, 9)
    assert (own.ask(5), own.labels()) == (["c.png"], {"z.png": "red"})
    assert [guess for guess, _ in own.predict(["images/c.png"])] == ["blue"]


def test_tags_are_checked_and_compared_by_value():
    data = PoolDataModule(TensorDataset(X), task="multilabel")
    own = learner(samples=data, model=toy.network())
    own.teach({0: [1, 0, 1]}, by="Ana")
    own.teach({0: torch.tensor([1.0, 0, 1])}, by="Ben")
    own.ledger.record({1: np.array([0, 1, 0])})
    assert {n: label.tolist() for n, label in own.labels().items()} == {0: [1, 0, 1], 1: [0, 1, 0]}
    with pytest.raises(ValueError, match="it has 2 values, and the model 3"):
        own.teach({2: [1, 0]})


@pytest.mark.parametrize("seed", range(4))
def test_a_tiny_pool_learns_its_classes(seed):
    squares([f"{number}.png" for number in range(9)])
    own = Learner("images", CLASSES, project="project", encoder="encoder.pt", size=8, seed=seed)
    own.teach({name: colour_of(name) for name in own.ids[:6]})
    assert [guess for guess, _ in own.predict()] == CLASSES * 3
