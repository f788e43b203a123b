from collections import Counter, namedtuple

import pytest
import pytorch_lightning as pl
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, Dataset, Subset, SubsetRandomSampler, TensorDataset

from al_lightning.datamodules import PoolDataModule
from al_lightning.datamodules.samplers import Shuffled
from al_lightning.methods import TOD
from tests import toy

CPU = torch.device("cpu")
Item = namedtuple("Item", "x y index")


class Transformed(Dataset):
    """As torchvision's datasets are."""

    def __init__(self, transform):
        self.x, self.y = toy.blobs()
        self.transform = transform

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.transform(self.x[row]), self.y[row]


def sometimes_negate(x):
    return -x if torch.rand(()) < 0.5 else x


def scored(data):
    return torch.cat([x for x, _ in data.batches("pool", torch.arange(len(data.pool)), CPU)])


@pytest.mark.parametrize(
    ("shape", "key"),
    [
        (lambda x, y: (x, y), None),
        (lambda x, y: [x, int(y)], None),
        (lambda x, y: (x, y.view(1).int()), None),
        (lambda x, y: (x.numpy(), y.numpy()), None),
        (lambda x, y: Item(x, y, 7), None),
        (lambda x, y: {"image": x, "label": y}, None),
        (lambda x, y: {"image": x, "species": y}, "species"),
        (lambda x, y: (x, -x, y), -1),
        (lambda x, y: (y, x), 0),
    ],
)
def test_batches_are_what_a_plain_loader_would_give(shape, key):
    items = [shape(x, y) for x, y in zip(*toy.blobs(), strict=True)]
    data = PoolDataModule(items, labeled=[4], target_key=key)
    (ours,), (plain,) = data.train_dataloader(), DataLoader([items[4]])
    assert type(ours) is type(plain)
    torch.testing.assert_close(ours, plain, rtol=0, atol=0)
    ((_, hidden),) = data.batches("pool", torch.arange(9), CPU)
    assert hidden.flatten().tolist() == [-1] * 9


def test_the_pool_is_scored_without_training_transforms():
    data = toy.pool(labeled=[0], train_transform=torch.zeros_like, eval_transform=torch.neg)
    assert torch.equal(scored(data), -toy.blobs()[0])
    assert not next(iter(data.train_dataloader()))[0].any()


def test_augmentation_inside_a_dataset_never_reaches_scoring():
    augmented, x = Transformed(sometimes_negate), toy.blobs()[0]
    with pytest.raises(ValueError, match="scoring="):
        PoolDataModule(augmented)
    with pytest.raises(ValueError, match="unaugmented"):
        PoolDataModule(augmented, scoring=augmented)
    assert torch.equal(scored(PoolDataModule(augmented, scoring=Transformed(torch.clone))), x)
    borrowed = PoolDataModule(Subset(augmented, range(50)), test=Transformed(torch.clone))
    assert torch.equal(scored(borrowed), x[:50])
    assert augmented.transform is sometimes_negate


@given(st.integers(2, 60), st.integers(2, 9), st.integers(1, 3))
def test_one_pass_covers_every_label_with_no_lone_row(size, batch_size, ranks):
    shards = [
        [draw.labeled for draw in Shuffled((size, 0), (batch_size, 0), None, 0, rank, ranks)]
        for rank in range(ranks)
    ]
    rows = torch.cat([batch for shard in shards for batch in shard]).tolist()
    assert set(rows) == set(range(size))
    assert len(rows) < size + ranks
    assert len({len(shard) for shard in shards}) == 1
    assert size <= ranks or min(len(batch) for batch in shards[0]) >= 2


@given(st.integers(1, 200), st.integers(1, 9), st.integers(1, 3))
def test_the_unlabeled_stream_is_even_across_epochs_and_ranks(size, steps, ranks):
    counts = Counter()
    for rank in range(ranks):
        sampler = Shuffled((3, size), (2, 4), steps, 0, rank, ranks)
        for epoch in range(5):
            sampler.set_epoch(epoch)
            for draw in sampler:
                assert (len(draw.labeled), len(draw.unlabeled)) == (2, 4)
                counts.update(draw.unlabeled.tolist())
    assert len(counts) == min(size, 5 * steps * ranks * 4)


class UsersDataModule(pl.LightningDataModule):
    def setup(self, stage):
        self.dataset = TensorDataset(*toy.blobs())

    def train_dataloader(self):
        return DataLoader(self.dataset, 7, sampler=SubsetRandomSampler(range(80)))

    def val_dataloader(self):
        return DataLoader(self.dataset, 7, sampler=SubsetRandomSampler(range(80, 101)))

    def on_after_batch_transfer(self, batch, dataloader_idx):
        x, y = batch
        return x + 100, y


@pytest.mark.parametrize("build", [toy.users_module, lambda: TOD(toy.network())])
def test_a_wrapped_datamodule_keeps_its_splits_settings_and_hooks(build):
    module, means = build(), []
    first_layer = next(each for each in module.modules() if isinstance(each, torch.nn.Linear))
    first_layer.register_forward_pre_hook(lambda _, inputs: means.append(inputs[0].mean()))
    data = PoolDataModule.from_datamodule(UsersDataModule())
    loop, _, _ = toy.run(module=module, data=data)
    assert (len(data.pool), data.batch_size, data.held_out_sizes) == (80, 7, {"val": 21})
    assert 98 < min(means) <= max(means) < 103
    assert "val_accuracy" in loop.history[-1]["metrics"]
