"""A label stays on its sample in any kind of Dataset, or the pool is refused."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import ConcatDataset, Dataset, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from al_lightning import Learner
from al_lightning.datamodules import PoolDataModule
from al_lightning.inputs.content import key_of
from al_lightning.inputs.images import image_file_key
from al_lightning.labels import Ledger, LedgerError
from al_lightning.methods import Supervised
from al_lightning.selection import CoreSet, Margin, Random
from tests import toy
from tests.projects import cli, sheet, square

X, Y = toy.blobs()
SHUFFLED = random.Random(0).sample(range(101), 101)


@dataclass
class Reading:
    number: int


def _in_a_file(number):
    np.save(name := f"{number}.npy", X[number])
    return name


ITEMS = {
    "tensors": (lambda n: X[n], None),
    "paths": (lambda n: Path(f"{n}.absent"), lambda path: X[int(path.stem)]),
    "files": (_in_a_file, lambda name: torch.from_numpy(np.load(name))),
    "bytes": (lambda n: str(n).encode(), lambda text: X[int(text)]),
    "objects": (Reading, lambda reading: X[reading.number]),
}


def run(order, budgets, item=lambda n: X[n], transform=None, **options):
    asked = []

    def oracle(ids):
        asked.extend(order[each] for each in ids)
        return Y[asked[-len(ids) :]]

    data = PoolDataModule([item(n) for n in order], eval_transform=transform)
    toy.run(budgets=budgets, data=data, oracle=oracle, ledger="labels.db", **options)
    assert all(label == Y[order[position]] for position, label in data.pool.labels.items())
    return asked, {order[position] for position in data.pool.labels}


@pytest.mark.parametrize("kind", ITEMS)
@pytest.mark.parametrize(
    "order", [SHUFFLED, [*range(30), *range(31, 60), 30, *range(60, 101)], SHUFFLED * 2]
)
def test_labels_follow_their_samples_into_another_order(kind, order):
    first, _ = run(range(101), [30], *ITEMS[kind])
    second, labeled = run(order, [30, 40], *ITEMS[kind])
    assert labeled == {*first, *second}
    assert len(labeled) == 40


def test_a_file_that_holds_something_else_is_another_sample():
    first, _ = run(range(101), [10], *ITEMS["files"])
    np.save(f"{first[0]}.npy", X[0] + 1)
    _, labeled = run(range(101), [10], lambda n: f"{n}.npy", ITEMS["files"][1])
    assert labeled == set(first[1:])


def test_rounding_keeps_the_labels_and_other_preparation_is_refused():
    first, _ = run(range(101), [30])
    assert run(range(101), [30], lambda n: X[n].double().mul(1 + 1e-5).float()) == ([], set(first))
    with pytest.raises(LedgerError, match="another pool"):
        run(range(101), [30], lambda n: X[n] * 1.1)


def test_what_names_an_item_is_not_its_content():
    image = torch.rand(3, 4, 4)
    assert key_of({"image": image, "path": "a", "idx": 0}) == key_of({"image": image, "path": "b"})
    different = [
        {"text": "a", "stars": 1},
        {"text": "b", "stars": 1},
        {"user_id": 1, "hour": 3},
        {"user_id": 2, "hour": 3},
        {"text": "a", "image_path": "1.png"},
        {"text": "a", "image_path": "2.png"},
        {"x": image, "user_file": torch.zeros(2)},
        {"x": image, "user_file": torch.ones(2)},
        ["a", "b"],
        ["ab"],
        [[1], [2, 3]],
        [[1, 2], [3]],
        torch.zeros(2, 3),
        torch.zeros(3, 2),
    ]
    assert len(set(map(key_of, different))) == len(different)


def test_an_image_is_its_pixels():
    grey = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    (turned := Image.Exif())[0x0112] = 6
    for name, image in [
        ("a.png", grey),
        ("b.bmp", grey.convert("RGB")),
        ("c.png", grey.convert("RGBA")),
    ]:
        image.save(name)
    grey.save("d.png", exif=turned)
    assert len({image_file_key(path) for path in Path().iterdir()}) == 1
    Image.fromarray(np.asarray(grey).astype(np.uint16)).save("deep.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) + 1).save("deeper.png")
    grey.putpixel((0, 0), 1)
    grey.save("e.png")
    assert len({image_file_key(path) for path in Path().iterdir()}) == 4


def test_a_datasets_own_transform_can_change():
    for number in range(20):
        square(f"images/all/{number}.png", number, number)
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))

    def learner(*steps):
        dataset = ImageFolder("images", transforms.Compose([*steps, transforms.ToTensor()]))
        dataset = ConcatDataset([dataset] * len(steps)) if len(steps) > 1 else dataset
        return Learner(dataset, ["a", "b"], project="project", model=model)

    learner(transforms.RandomCrop(8)).teach({3: "a"})
    assert learner(transforms.Resize(6)).labels() == {3: "a"}
    assert learner(transforms.Resize(8), transforms.CenterCrop(4)).labels() == {3: "a"}


class Noisy(Dataset):
    def __init__(self, noise, order=range(101)):
        self.noise, self.order = noise, order

    def __len__(self):
        return len(self.order)

    def __getitem__(self, position):
        return X[self.order[position]] + self.noise()


def test_a_dataset_that_augments_is_read_under_one_seed():
    def learner(order):
        return Learner(Noisy(lambda: torch.randn(6), order), project="project", model=toy.network())

    learner(range(101)).teach({5: 2})
    assert learner(SHUFFLED).labels() == {SHUFFLED.index(5): 2}


def test_one_that_never_reads_the_same_goes_by_position_and_size():
    def learner(size):
        dataset = Noisy(lambda: np.random.default_rng().random(), range(size))
        return Learner(dataset, project="project", model=toy.network())

    asked = learner(101).ask(100)
    learner(101).teach({asked[0]: 2})
    assert learner(101).labels() == {asked[0]: 2}
    assert learner(101).ask(5) == [*set(range(101)) - set(asked)]
    with pytest.raises(LedgerError, match="it has 101 samples"):
        learner(100)


def test_answers_known_only_by_position_need_the_same_order_once():
    Learner(X, list("abc"), project="project")
    cli("import", sheet({51: "b"}))
    swapped = X[[*range(51), 52, 51, *range(53, 101)]]
    with pytest.raises(LedgerError, match="known only by position"):
        Learner(swapped, project="project")
    Learner(X, project="project")
    assert Learner(swapped, project="project").labels() == {52: "b"}


@pytest.mark.parametrize("selector", [Margin(), CoreSet(), Random()])
def test_copies_are_bought_once_and_those_of_validation_samples_stay_unseen(selector):
    order = list(range(101)) * 5
    asked, labeled = run(order, [20, 60], selector=selector, validation=0.25)
    assert (len(asked), len(set(asked)), len(labeled)) == (60, 60, 45)
    data = PoolDataModule([X[n] for n in order], labeled=Ledger("labels.db").labels())
    seen = {order[position] for stream in data.streams()[1:] for position in stream.tolist()}
    assert set(range(101)) - seen == set(asked) - labeled


def test_a_pool_with_few_distinct_samples_buys_just_those():
    asked, _ = run([0, 1, 2] * 30, [2, 10, 20])
    assert sorted(asked) == [0, 1, 2]


def test_labels_carry_over_by_content_and_validation_stays_validation():
    asked, labeled = run(range(101), [20], validation=0.25)
    labels = Ledger("labels.db").labels()
    data = PoolDataModule(TensorDataset(X[SHUFFLED], Y[SHUFFLED]), labeled=labels)
    loop, _, _ = toy.run(budgets=[20, 30], data=data, module=Supervised(toy.network()))
    assert loop.history[0]["picks"] == []
    assert {SHUFFLED[position] for position in data.pool.validation} == set(asked) - labeled
    assert all(label == Y[SHUFFLED[position]] for position, label in data.pool.labels.items())
    assert "val_accuracy" in loop.history[0]["metrics"]
    with pytest.raises(ValueError, match="pass dict"):
        PoolDataModule(TensorDataset(2 * X), labeled=labels)


def readings(seed):
    """Rows that all lie within a percent of each other, as a sensor's do."""
    noise = np.random.default_rng(seed).normal(size=(200, 3))
    return np.array([101325, 293, 50]) + noise * [300, 2, 0.3]


def test_rows_that_are_merely_close_are_other_samples():
    rows = readings(0)
    Learner(rows, ["a", "b"], project="project").teach(dict.fromkeys(range(0, 200, 4), "a"))
    with pytest.raises(LedgerError, match="another pool"):
        Learner(readings(1), project="project")
    rows[8] = readings(1)[0]
    assert Learner(rows, project="project").labels().keys() == set(range(0, 200, 4)) - {8}
    window = np.concatenate([rows[150:], readings(1)[:150]])
    assert Learner(window, project="project").labels().keys() == set(range(2, 50, 4))


def test_labels_reach_another_pool_whole_whatever_the_ledger_saw_last():
    learner = Learner(X, ["a", "b", "c"], project="project", validation=0.2)
    learner.teach({each: int(Y[each]) for each in learner.ask(50)})
    learner.ledger.rename_class("a", "first")
    Learner(X[:20], project="project")
    labels = Ledger("project/ledger.sqlite").labels().copy() | {}

    pool = PoolDataModule(TensorDataset(X[SHUFFLED]), classes=list("abc"), labeled=labels).pool
    assert (len(pool.labels), len(pool.validation)) == (40, 10)
    assert all(label == Y[SHUFFLED[position]] for position, label in pool.labels.items())

    other = Learner(X[SHUFFLED], ["first", "b", "c"], project="other")
    other.teach(labels)
    assert other.datamodule().pool.labels == pool.labels


def test_after_a_reordering_ids_are_read_as_old_or_as_new_but_never_guessed():
    def reopened():
        return Learner(X[SHUFFLED], project="project")

    old = Learner(X, ["a", "b", "c"], project="project", validation=0).ask(30)
    new = reopened().ask(30)
    for person in ("Ana", "Ben"):
        reopened().teach({each: int(Y[SHUFFLED[each]]) for each in new}, person)
    with pytest.raises(ValueError, match="meant other samples"):
        reopened().teach(dict.fromkeys(range(101), 0))
    reopened().teach({each: int(Y[each]) for each in old})
    labels = reopened().labels()
    assert len(labels) == 60
    assert all(label == "abc"[Y[SHUFFLED[each]]] for each, label in labels.items())
