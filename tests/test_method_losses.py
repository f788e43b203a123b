"""Each loss against a calculation by hand."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning.core.batch import Batch
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import (
    TOD,
    FixMatch,
    FreeMatch,
    LearningLoss,
    MeanTeacher,
    PiModel,
    TemporalEnsembling,
)
from al_lightning.methods.learning_loss import ranking_loss
from al_lightning.methods.temporal_ensembling import Ensemble
from al_lightning.ops.paper_networks import ResNet18
from al_lightning.ops.ramps import ramp_down, ramp_up
from al_lightning.selection import COD, Entropy, PredictedLoss
from al_lightning.selection.model_choice import rank_models, steadiest_logits
from tests import toy


def logits(*first_class):
    """Two-class logits with these probabilities of class 0, to pass through an identity network."""
    return torch.tensor([[p, 1 - p] for p in first_class]).log() + 2


def batch(labeled, unlabeled):
    return Batch(torch.tensor([0]), labeled, torch.tensor([0]), torch.tensor([1]), unlabeled)


def test_ramps():
    assert [ramp_up(t / 300, 80 / 300) for t in (0, 40, 80)] == pytest.approx(
        [0.006738, 0.286505, 1], abs=1e-6
    )
    falls = [ramp_down(t / 300, 50 / 300) for t in (250, 275, 299)]
    assert falls == pytest.approx([1, 0.043937, 6.11e-6], rel=1e-3)


@pytest.mark.parametrize("method", [PiModel, MeanTeacher])
def test_consistency_is_the_papers_loss_over_the_labeled_share(method):
    # Half of this batch is labeled: the paper's weight of 8 is our 16, and its loss half of ours.
    views = batch((logits(0.8), logits(0.6)), (logits(0.3), logits(0.3)))
    terms = method(nn.Identity(), weight=16, noise=0, ramp_up=0).losses(views)
    assert sum(terms.values()) / 2 == pytest.approx(0.271572, abs=1e-5)
    assert method(nn.Identity(), weight=16, noise=0).losses(views)["consistency"] == 0


@pytest.mark.parametrize("detach", [False, True])
def test_pi_trains_both_passes_unless_told_otherwise(detach):
    second = logits(0.6).requires_grad_()
    module = PiModel(nn.Identity(), noise=0, ramp_up=0, detach=detach)
    term = module.losses(batch((logits(0.8), logits(0.8)), (logits(0.3), second)))["consistency"]
    assert term.requires_grad != detach


def test_the_ensemble_corrects_its_bias_and_skips_the_unseen():
    ensemble, ids = Ensemble(0.6), torch.tensor([1])
    ensemble.fit_to(2, now := torch.tensor([[0.1, 0.9]]))
    assert torch.equal(ensemble.targets(ids, now), now)
    for seen, sums, target in [(0.8, [0.32, 0.08], 0.8), (0.4, [0.352, 0.288], 0.55)]:
        ensemble.note(ids, logits(seen).softmax(1))
        ensemble.close_epoch(lambda table: table)
        assert ensemble.past[1, :2].tolist() == pytest.approx(sums)
        assert ensemble.targets(ids, now)[0].tolist() == pytest.approx([target, 1 - target])
    assert not ensemble.past[0].any()


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=8), max_size=5))
def test_the_ensemble_counts_a_sample_once_an_epoch(epochs):
    ensemble = Ensemble(0.6)
    ensemble.fit_to(5, uniform := torch.full((5, 3), 1 / 3))
    for ids in epochs:
        ensemble.note(torch.tensor(ids), torch.rand(len(ids), 3).softmax(1))
        ensemble.close_epoch(lambda table: table)
    assert ensemble.past[:, -1].tolist() == [sum(i in ids for ids in epochs) for i in range(5)]
    torch.testing.assert_close(ensemble.targets(torch.arange(5), uniform).sum(1), torch.ones(5))


def test_extra_samples_are_learned_from_and_never_offered():
    module = TemporalEnsembling(toy.network(), strong_views=False)
    data = toy.pool(20, extra=TensorDataset(toy.blobs(15, seed=3)[0]))
    loop, _, _ = toy.run(budgets=[10, 20], module=module, data=data)
    assert sorted(each for picks in toy.picks(loop) for each in picks) == list(range(20))
    assert module.ensemble.past[:, -1].tolist() == [4] * 35


def test_a_reset_clears_the_ensemble():
    module = TemporalEnsembling(toy.network())
    toy.run(module=module, reset_weights=True)
    assert module.ensemble.past[:, -1].max() == 2


def test_fixmatch_divides_by_the_whole_batch():
    views = batch((logits(0.5),), (logits(0.96, 0.6), logits(0.8, 0.3)))
    assert FixMatch(nn.Identity()).losses(views)["pseudo_label"] == pytest.approx(
        0.111572, abs=1e-5
    )
    assert FixMatch(nn.Identity(), threshold=0.99).losses(views)["pseudo_label"] == 0


def test_freematch_first_step():
    module = FreeMatch(nn.Identity(), decay=0.5, fairness=1)
    views = batch((logits(0.5),), (logits(0.9, 0.8, 0.35, 0.55), logits(0.8, 0.6, 0.3, 0.5)))
    terms = module.losses(views)
    expected = [0.6125, 0.6125, 0.575, 0.425, 0.625, 0.375]
    assert module.statistics.flatten().tolist() == pytest.approx(expected)
    assert terms["pseudo_label"] == pytest.approx(0.272661, abs=1e-5)
    assert terms["fairness"] == pytest.approx(-0.693473, abs=1e-5)


def test_the_averaged_network_has_batch_statistics_of_its_own():
    x, y = toy.blobs()
    data = PoolDataModule(TensorDataset(x + 5, y), labeled=range(10), steps_per_epoch=60)
    module = FixMatch(nn.Sequential(nn.BatchNorm1d(toy.WIDTH), toy.network()))
    toy.trainer(max_epochs=1).fit(module, datamodule=data)
    assert module.teacher.network[0].running_mean[-1] == pytest.approx(5, abs=0.5)
    assert module.teacher.network[0].num_batches_tracked == 60


def test_beta1_falls_at_the_end():
    module = PiModel(toy.network(), beta1_ramp_down=0.5)
    (trainer := toy.trainer(max_epochs=1)).fit(module, datamodule=toy.pool(labeled=range(10)))
    assert trainer.optimizers[0].param_groups[0]["betas"][0] == pytest.approx(0.5, abs=1e-3)


def test_ranking_loss():
    true, predicted = torch.tensor([2, 0.1, 0.5, 1]), torch.tensor([0.3, 0.9, 0.2, 0])
    assert ranking_loss(predicted, true, 1) == pytest.approx(1.2)
    with_odd_one = [
        torch.cat([each[:2], torch.tensor([9.0]), each[2:]]) for each in (predicted, true)
    ]
    assert ranking_loss(*with_odd_one, 1) == pytest.approx(1.2)


def test_learning_loss_reads_resnet_stages_and_feeds_its_selector():
    assert [each.in_features for each in LearningLoss(ResNet18(3)).readers] == [64, 128, 256, 512]
    loop, module, data = toy.run(
        PredictedLoss(), [10, 20], LearningLoss(toy.network(), lr=0), toy.pool()
    )
    assert len(toy.picks(loop)[1]) == 10
    assert module.scan(toy.blobs()[0], ["predicted_loss"])["predicted_loss"].shape == (
        len(data.pool),
    )


def test_models_are_chosen_by_how_little_they_moved():
    now = torch.stack([logits(0.9, 0.9), logits(0.2, 0.2)])
    earlier = torch.stack([logits(0.9, 0.1), logits(0.3, 0.3)])
    assert rank_models(now, earlier).tolist() == [1, 0]
    assert torch.equal(steadiest_logits(now, earlier), logits(0.9, 0.2))


@pytest.mark.parametrize("method", [TOD, PiModel, MeanTeacher, TemporalEnsembling, LearningLoss])
def test_regression(method):
    x, _ = toy.blobs()
    dataset = TensorDataset(x, x[:, 0] - x[:, 1])
    data = PoolDataModule(
        dataset, test=dataset, task="regression", batch_size=16, steps_per_epoch=30
    )
    loop, _, _ = toy.run(COD(), module=method(toy.network(outputs=1), lr=0.03), data=data)
    assert loop.history[-1]["metrics"]["test_rmse"] < 0.5 * dataset.tensors[1].std()


@pytest.mark.parametrize("method", [TOD, PiModel, TemporalEnsembling, FixMatch, FreeMatch])
def test_multilabel(method):
    x, _ = toy.blobs()
    test = TensorDataset(x, (x[:, :3] > 0.5).long())
    data = PoolDataModule(list(x), test=test, task="multilabel", batch_size=16, steps_per_epoch=20)
    module = method(toy.network(), lr=0.03)
    loop, _, _ = toy.run(Entropy(), module=module, data=data, oracle=lambda ids: test[ids][1])
    assert loop.history[-1]["metrics"]["test_f1"] > 0.8


def test_pseudo_labels_are_refused_for_regression():
    with pytest.raises(ValueError, match="class probabilities"):
        toy.run(COD(), module=FixMatch(toy.network()), data=toy.pool(task="regression"))


@pytest.mark.parametrize("method", [TOD, MeanTeacher, FixMatch])
def test_token_dicts(method):
    class Text(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.head = nn.Embedding(9, 8), nn.Linear(8, 3)

        def forward(self, input_ids, attention_mask):
            return {
                "logits": self.head((self.words(input_ids) * attention_mask[..., None]).mean(1))
            }

    items = [
        {
            "input_ids": 3 * y + torch.randint(3, (5,)),
            "attention_mask": torch.ones(5).long(),
            "label": y,
        }
        for y in toy.blobs()[1]
    ]
    data = PoolDataModule(items, test=items, batch_size=16)
    loop, _, _ = toy.run(COD(), module=method(Text(), lr=0.05), data=data)
    assert loop.history[-1]["metrics"]["test_accuracy"] > 0.9
