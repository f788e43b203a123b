"""Two real processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning import select
from al_lightning.callbacks import Acquisition, Embedding
from al_lightning.core.selector import Pointwise
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import TOD, Supervised
from al_lightning.selection import BALD, COD, CoreSet, Margin
from tests import toy
from tests.processes import DDP, on_two_ranks
from tests.test_scoring import Spy


def _rows(inputs):
    return torch.cdist(inputs, toy.blobs()[0]).argmin(1).tolist()


def _whole_run(budgets, size=101):
    class Watched(TOD):
        def losses(self, batch):
            batches.append((batch.labeled_ids.tolist(), batch.unlabeled_ids.tolist()))
            return super().losses(batch)

    def predict(module, inputs):
        scored.append((len(loop.history), inputs))
        return module(inputs)

    batches, scored, oracle = [], [], toy.Oracle()
    loop = Acquisition(COD(), budgets, 2, oracle=oracle, predict=predict, ledger="labels.db")
    module, data = Watched(toy.network(), lr=0.02), toy.pool(size, steps_per_epoch=3)
    toy.trainer(loop, **DDP).fit(module, datamodule=data)
    return {
        "asked": oracle.calls,
        "picks": toy.picks(loop),
        "pool": (data.pool.labels, data.pool.cycles.tolist()),
        "weights": dict(module.named_parameters()),
        "batches": batches,
        "scored": scored,
    }


def test_each_sample_is_scored_once_and_the_oracle_is_asked_once():
    first, second = on_two_ranks(_whole_run, [10, 20, 30])
    assert (first["asked"], second["asked"]) == (first["picks"], [])
    assert first["pool"] == second["pool"]
    assert toy.same_weights(first["weights"], second["weights"])
    for cycle in (1, 2):
        inputs = [x for rank in (first, second) for done, x in rank["scored"] if done == cycle]
        bought = {each for picks in first["picks"][:cycle] for each in picks}
        assert sorted(_rows(torch.cat(inputs))) == sorted(set(range(101)) - bought)
    assert len(first["batches"]) == len(second["batches"]) == 18
    for (_, ours), (_, theirs) in zip(first["batches"][:2], second["batches"], strict=False):
        assert not set(ours) & set(theirs)


def test_a_pool_of_one_does_not_hang():
    first, second = on_two_ranks(_whole_run, [10, 11, 12], 12)
    assert first["pool"] == second["pool"]
    assert len(first["pool"][0]) == 12


def test_two_ranks_resume_to_the_unbroken_run():
    unbroken, _ = on_two_ranks(_whole_run, [10, 20, 30])
    Path("labels.db").unlink()
    on_two_ranks(_whole_run, [10, 20])
    for resumed in on_two_ranks(_whole_run, [10, 20, 30]):
        assert resumed["picks"] == unbroken["picks"]
        assert toy.same_weights(resumed["weights"], unbroken["weights"])


def _with_fixed_weights(flags):
    results = []
    for selector in (Margin(), BALD(), Spy()):
        network = toy.network()
        network[1] = nn.Identity()
        loop = Acquisition(selector, [10, 20, 30], 1)
        data = toy.pool(val=toy.held_out(), test=toy.held_out())
        toy.trainer(loop, **flags).fit(Supervised(network, lr=0), datamodule=data)
        metrics = loop.history[-1]["metrics"]
        results.append((toy.picks(loop), metrics["val_accuracy"], metrics["test_accuracy"]))
    return results, getattr(selector, "scan", {"features": None})["features"]


def test_fixed_weights_give_the_picks_and_metrics_of_one_process():
    (first, features), (second, _) = on_two_ranks(_with_fixed_weights, DDP)
    alone, expected = _with_fixed_weights({})
    assert first == second == alone
    torch.testing.assert_close(features, expected)


def _users_module():
    module = toy.users_module()
    data = toy.pool(val=toy.held_out())
    toy.trainer(Acquisition(Margin(), [11, 21], 1), **DDP).fit(module, datamodule=data)
    return [_rows(inputs) for epoch, inputs, _ in module.seen if epoch == 1], data.pool.labeled


def test_a_users_module_sees_all_labels_in_equally_many_steps():
    (first, labeled), (second, _) = on_two_ranks(_users_module)
    assert len(first) == len(second) == 3
    assert {row for batch in first + second for row in batch} == set(labeled.tolist())


def _failing(where):
    def predict(module, inputs):
        if where == "scoring" and module.global_rank == 1 and loop.history:
            raise OSError("a disk went away")
        return module(inputs)

    def oracle(ids):
        if where == "oracle" and loop.history:
            raise OSError("a disk went away")
        return [0] * len(ids)

    loop = Acquisition(Margin(), [10, 20], 1, oracle=oracle, predict=predict)
    toy.trainer(loop, **DDP).fit(toy.users_module(), datamodule=toy.pool())


@pytest.mark.parametrize("where", ["scoring", "oracle"])
def test_a_failure_on_one_rank_ends_both_with_the_cause(where):
    for outcome in on_two_ranks(_failing, where):
        assert "a disk went away" in str(outcome)


@pytest.mark.parametrize("strategy", ["ddp_spawn", "ddp_fork", "ddp_notebook"])
def test_launchers_that_lose_state_are_refused(strategy, lightning):
    loop = Acquisition(Margin(), [10])
    trainer = toy.trainer(loop, lightning=lightning, strategy=strategy, devices=2)
    with pytest.raises(ValueError, match="strategy='ddp'"):
        loop.setup(trainer, None, "fit")


def test_sharded_strategies_are_refused(lightning):
    loop = Acquisition(Margin(), [10])
    trainer = toy.trainer(
        loop, lightning=lightning, strategy=lightning.strategies.ModelParallelStrategy()
    )
    with pytest.raises(ValueError, match="ModelParallelStrategy is not supported"):
        loop.setup(trainer, None, "fit")


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "said"), [("ddp", "30 labels"), ("ddp_spawn", "launchers")])
def test_a_script_that_lightning_launches_itself(strategy, said):
    Path("script.py").write_text(f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from tests.toy import *
if __name__ == "__main__":
    loop = Acquisition(Margin(), [10, 30], 1)
    trainer(loop, strategy={strategy!r}, devices=2).fit(Supervised(network()), datamodule=pool())
""")
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=300
    )
    assert said in done.stdout + done.stderr
    assert (done.returncode == 0) == (strategy == "ddp")


def _with_data_of_its_own(what):
    own = int(os.environ["LOCAL_RANK"])
    order = torch.arange(101).roll(own * (what == "order"))[: 101 - own * (what == "size")]
    data = PoolDataModule(TensorDataset(*(each[order] for each in toy.blobs())))
    loop = Acquisition(Margin(), [10], 1, ledger="labels.db")
    toy.trainer(loop, **DDP).fit(toy.users_module(), datamodule=data)


@pytest.mark.parametrize("what", ["order", "size"])
def test_ranks_with_other_data_are_refused_before_any_label_is_bought(what):
    for outcome in on_two_ranks(_with_data_of_its_own, what):
        assert "Rank 0's data is not that of rank 1" in str(outcome)
    assert not Path("labels.db").exists()


class _FarOut(Pointwise):
    needs = ("features", "logits")

    def score(self, scan):
        return scan["features"].norm(dim=1)


def _traffic(selector, frozen):
    """The picks, the most bytes in one pickle, and the tensor rows sent and received."""
    sizes, rows = [0], {"send": 0, "recv": 0}

    def counting(name, call):
        def counted(tensor, **options):
            rows[name] += len(tensor) * (tensor.shape[1:] == (toy.WIDTH,))
            return call(tensor, **options)

        return counted

    def weighing(pickled):
        def weighed(*arguments):
            tensor, size = pickled(*arguments)
            sizes.append(len(tensor))
            return tensor, size

        return weighed

    for name in rows:
        setattr(dist, name, counting(name, getattr(dist, name)))
    dist.distributed_c10d._object_to_tensor = weighing(dist.distributed_c10d._object_to_tensor)
    features = Embedding(nn.Identity(), cache=None) if frozen else None
    loop = Acquisition(selector, [4, 8], 1, features=features)
    module = Supervised(nn.Linear(toy.WIDTH, toy.CLASSES))
    toy.trainer(loop, **DDP).fit(module, datamodule=toy.pool(5001))
    return toy.picks(loop), max(sizes), rows


@pytest.mark.parametrize(
    ("selector", "frozen"), [(CoreSet(), False), (CoreSet(), True), (_FarOut(), True)]
)
def test_features_travel_once_as_tensors_and_only_to_the_first_rank(selector, frozen):
    (picks, *first), (_, *second) = on_two_ranks(_traffic, selector, frozen)
    assert (first[1], second[1]) == ({"send": 0, "recv": 2500}, {"send": 2500, "recv": 0})
    assert 0 < max(first[0], second[0]) < 2500 * toy.WIDTH
    x = toy.blobs(5001)[0]
    expected = select(selector, 4, features=x, logits=x, labeled=picks[0], seed=0)
    assert picks[1] == expected.tolist()


def _in_a_folder_of_its_own():
    os.chdir(os.environ["LOCAL_RANK"])
    _whole_run([10])


def test_a_ledger_that_is_left_on_another_node_is_not_bought_again():
    for rank in "01":
        Path(rank).mkdir()
    on_two_ranks(_in_a_folder_of_its_own)
    Path("0/labels.db").rename("1/labels.db")
    for outcome in on_two_ranks(_in_a_folder_of_its_own):
        assert "is on the node of rank 1" in str(outcome)
    assert not Path("0/labels.db").exists()
