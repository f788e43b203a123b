"""Other people's datamodules: their samplers, their held-out loaders, and prediction."""

import pytest
import pytorch_lightning as pl
import torch
from torch.nn import functional as F
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    default_collate,
    random_split,
)

from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from tests import toy
from tests.processes import DDP, on_two_ranks
from tests.test_held_out import accuracy
from tests.test_outputs import Ending

X, Y = toy.blobs()
TRAIN, VAL = range(21, 101), range(21)


def datamodule(lightning=pl, **loaders):
    methods = {f"{name}_dataloader": lambda self, each=each: each for name, each in loaders.items()}
    return type("Theirs", (lightning.LightningDataModule,), methods)()


def rows_of(dataset):
    return sorted(torch.cdist(torch.stack([x for x, _ in dataset]), X).argmin(1).tolist())


class Own:
    def __init__(self, rows, draw):
        self.rows, self.draw = torch.tensor(rows), draw

    def __iter__(self):
        return iter(self.draw(self.rows))


def _shuffled(rows):
    return rows[torch.randperm(len(rows))]


def _without_end(rows):
    while True:
        yield from _shuffled(rows).tolist()


@pytest.mark.parametrize(
    "options",
    [
        lambda rows: {"batch_sampler": BatchSampler(SubsetRandomSampler(rows), 8, True)},
        lambda rows: {"sampler": BatchSampler(rows, 8, False), "batch_size": None},
        lambda rows: {"batch_sampler": Own(rows, lambda rows: _shuffled(rows).split(8))},
        lambda rows: {"sampler": Own(rows, _shuffled), "batch_size": 8},
        lambda rows: {"sampler": Own(rows, _without_end), "batch_size": 8},
        lambda rows: {
            "sampler": Own(rows, lambda r: r[torch.randint(len(r), r.shape)]),
            "batch_size": 8,
        },
        lambda rows: {
            "sampler": WeightedRandomSampler([n in rows for n in range(101)], 9),
            "batch_size": 8,
        },
    ],
)
def test_a_split_by_samplers_is_kept(options):
    train, val = (DataLoader(TensorDataset(X, Y), **options(rows)) for rows in (TRAIN, VAL))
    data = PoolDataModule.from_datamodule(datamodule(train=train, val=val))
    assert rows_of(data.datasets.splits.train) == [*TRAIN]
    assert rows_of(data.datasets.held_out["val"].dataset) == [*VAL]
    assert data.batch_size == 8


@pytest.mark.parametrize(
    "sampler",
    [
        lambda dataset: DistributedSampler(dataset, 2, 1),
        lambda dataset: Own(range(101), lambda rows: rows[torch.randint(101, (50,))]),
    ],
)
def test_a_sampler_that_draws_from_all_rows_leaves_the_pool_whole(sampler):
    train = DataLoader(dataset := TensorDataset(X, Y), sampler=sampler(dataset))
    data = PoolDataModule.from_datamodule(datamodule(train=train, val=DataLoader(toy.held_out())))
    assert data.datasets.splits.train is dataset


def test_held_out_rows_leave_a_training_loader_that_has_them_too():
    dataset = TensorDataset(X, Y)
    theirs = datamodule(train=DataLoader(dataset), test=DataLoader(dataset, sampler=VAL))
    assert rows_of(PoolDataModule.from_datamodule(theirs).datasets.splits.train) == [*TRAIN]


def test_a_split_that_each_setup_draws_anew_keeps_test_rows_out_of_the_pool():
    class Unseeded(pl.LightningDataModule):
        def setup(self, stage):
            self.train, self.test = random_split(TensorDataset(X, Y), [70, 31])

        def train_dataloader(self):
            return DataLoader(self.train)

        def test_dataloader(self):
            return DataLoader(self.test)

    sets = PoolDataModule.from_datamodule(Unseeded()).datasets
    assert sorted(rows_of(sets.splits.train) + rows_of(sets.held_out["test"].dataset)) == [
        *range(101)
    ]


def test_a_datamodule_from_datasets_is_wrapped_and_shows_its_attributes(lightning):
    theirs = lightning.LightningDataModule.from_datasets(TensorDataset(X, Y), toy.held_out())
    theirs.num_classes = 3
    data = PoolDataModule.from_datamodule(theirs)
    assert (len(data.pool), data.held_out_sizes, data.num_classes) == (101, {"val": 41}, 3)


@pytest.mark.parametrize(
    ("arrange", "names"),
    [
        (list, ["val", "val_1"]),
        (lambda loaders: dict(zip("ab", loaders, strict=True)), ["val_a", "val_b"]),
        (lambda loaders: pl.utilities.CombinedLoader(loaders, "sequential"), ["val", "val_1"]),
    ],
)
def test_each_validation_loader_keeps_its_index_batch_size_and_collate(arrange, names):
    class Watching(Ending):
        def validation_step(self, batch, batch_idx, dataloader_idx):
            firsts.setdefault(dataloader_idx, batch[0])

    def negated(items):
        x, y = default_collate(items)
        return -x, y

    firsts, (x, y) = {}, toy.held_out().tensors
    val = [DataLoader(toy.held_out(), 3), DataLoader(toy.held_out(), 7, collate_fn=negated)]
    theirs = datamodule(train=DataLoader(TensorDataset(X, Y), 5), val=arrange(val))
    loop, module, _ = toy.run(
        module=Watching(torch.clone), data=PoolDataModule.from_datamodule(theirs)
    )
    assert [each.tolist() for each in firsts.values()] == [x[:3].tolist(), (-x[:7]).tolist()]
    measured = [loop.history[-1]["metrics"][f"{name}_accuracy"] for name in names]
    assert measured == [accuracy(module, x, y), accuracy(module, -x, y)]


def test_a_collate_that_augments_is_kept_from_the_pool():
    def mixed(items):
        x, y = default_collate(items)
        return x.lerp(x.roll(1, 0), torch.rand(())), F.one_hot(y, 3).float()

    train = DataLoader(TensorDataset(X, Y), 5, collate_fn=mixed)
    data = PoolDataModule.from_datamodule(datamodule(train=train, val=DataLoader(toy.held_out())))
    _, module, _ = toy.run(module=Ending(torch.clone), data=data)
    predicted = torch.cat(toy.trainer().predict(module, datamodule=data))
    assert torch.allclose(predicted, module.eval()(X), atol=1e-5)


def test_hooks_see_the_stage_of_each_held_out_set_and_a_set_may_lack_targets():
    class Hooked(Ending):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            return [-batch[0], batch[1]] if self.trainer.validating else batch

    x, y = toy.held_out().tensors
    loaders = {"train": TensorDataset(X, Y), "val": toy.held_out(), "test": list(x)}
    theirs = datamodule(**{name: DataLoader(each, 5) for name, each in loaders.items()})
    loop, module, _ = toy.run(
        module=Hooked(torch.clone), data=PoolDataModule.from_datamodule(theirs)
    )
    assert loop.history[-1]["metrics"] == {"val_accuracy": accuracy(module, -x, y)}


class TwoInputs(Ending):
    def forward(self, values, scale):
        return self.net(values * scale[:, None])


@pytest.mark.parametrize(
    ("build", "items"),
    [
        (lambda: Supervised(toy.network()), TensorDataset(X, Y)),
        (lambda: Ending(torch.clone), TensorDataset(X, Y)),
        (lambda: Ending(torch.clone), [{"image": x, "label": 0} for x in X]),
        (lambda: TwoInputs(None), [{"values": x, "scale": 1, "label": 0} for x in X]),
    ],
)
def test_predict_gives_an_output_for_each_sample_of_the_pool(build, items):
    data = PoolDataModule(items, labeled=range(5), batch_size=8)
    predicted = torch.cat(toy.trainer().predict(build(), datamodule=data))
    assert torch.allclose(predicted, toy.network().eval()(X), atol=1e-5)


def test_a_modules_own_predict_step_sees_no_label_and_a_writer_gets_the_positions(lightning):
    class Peeking(type(toy.users_module(lightning))):
        def predict_step(self, batch, batch_idx):
            return batch[1]

    class Writer(lightning.callbacks.BasePredictionWriter):
        def write_on_batch_end(self, trainer, module, prediction, batch_indices, *_):
            positions.extend(batch_indices)

    positions, trainer = [], toy.trainer(Writer(), lightning=lightning)
    assert torch.cat(trainer.predict(Peeking(), datamodule=toy.pool())).tolist() == [-1] * 101
    assert positions == [*range(101)]


def _predicted():
    return torch.cat(toy.trainer(**DDP).predict(Ending(torch.clone), datamodule=toy.pool()))


def test_each_of_two_ranks_gets_the_whole_pool_in_order():
    for predicted in on_two_ranks(_predicted):
        assert torch.allclose(predicted, toy.network().eval()(X), atol=1e-5)


@pytest.mark.parametrize("build", [lambda: Ending(torch.clone), lambda: Supervised(toy.network())])
def test_a_wrapped_datamodule_predicts_on_its_own_loader(build):
    theirs = datamodule(train=DataLoader(TensorDataset(X, Y)), predict=DataLoader(-X[:9], 4))
    predicted = toy.trainer().predict(build(), datamodule=PoolDataModule.from_datamodule(theirs))
    assert torch.allclose(torch.cat(predicted), toy.network().eval()(-X[:9]), atol=1e-5)
