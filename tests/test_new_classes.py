"""ORCA, USL-T and SimCLR."""

import os

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning import select
from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.labels import OracleError
from al_lightning.methods import ORCA, USLT, SimCLR
from al_lightning.methods.open_world import OpenWorldMetrics
from al_lightning.methods.orca_losses import margin_loss, pair_losses, partners, prior_loss
from al_lightning.methods.simclr import contrastive_loss
from al_lightning.methods.uslt import REDUCTIONS, global_loss, local_loss
from al_lightning.ops.across_ranks import rows_of_all_ranks
from al_lightning.ops.networks import SmallConvNet
from al_lightning.ops.views import ImageViews
from al_lightning.selection import ClusterConfidence, TypicalOfGroups
from tests import toy
from tests.processes import DDP, on_two_ranks

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox"]


def groups(size=300):
    y = torch.arange(size) % 6
    return 0.5 * torch.randn(size, 12, generator=torch.Generator().manual_seed(0)) + 4 * F.one_hot(
        y, 12
    ), y


def three_seen(**options):
    x, y = groups()
    labeled = {row: int(y[row]) for row in range(60) if y[row] < 3}
    return PoolDataModule(
        TensorDataset(x, y), test=TensorDataset(x, y), labeled=labeled, steps_per_epoch=5, **options
    )


def test_the_margin_lowers_the_loss():
    logits, label = 10 * torch.tensor([[0.5, 0.4, 0.1]]), torch.tensor([0])
    losses = [margin_loss(logits, label, torch.tensor(10 * m)).item() for m in (0, 0.2, 0.5)]
    assert losses == pytest.approx([0.3266, 0.0509, 0.0026], abs=1e-4)


def test_pairwise_term_and_regularizer():
    p = torch.tensor([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1]])
    others = torch.tensor([[0.6, 0.3, 0.1], [0.2, 0.7, 0.1]])
    assert pair_losses(p.log(), others.log()).mean() == pytest.approx(0.6205, abs=1e-4)
    assert prior_loss(p.mean(0), torch.ones(3) / 3) == pytest.approx(0.1553, abs=1e-4)
    assert prior_loss(p.mean(0), p.mean(0)) == 0


@given(st.lists(st.integers(0, 3), min_size=1, max_size=8))
def test_partners_match_a_plain_loop(classes):
    features = torch.randn(len(classes) + 5, 4)
    for row, partner in enumerate(partners(features, torch.tensor(classes)).tolist()):
        if row < len(classes):
            classmates = [i for i, c in enumerate(classes) if c == classes[row] and i != row]
            assert partner in (classmates or [row])
        else:
            cosines = F.cosine_similarity(features[row], features).index_fill(
                0, torch.tensor(row), -2
            )
            assert partner == cosines.argmax()


def test_metrics_credit_a_seen_head_as_the_paper_does_and_say_so():
    truth = torch.tensor([0, 0, 1, 1, 2, 2, 3, 3])
    values = OpenWorldMetrics(2)(torch.tensor([0, 0, 1, 2, 3, 3, 0, 0]), truth)
    expected = {"seen_accuracy": 0.75, "novel_accuracy": 1, "novel_nmi": 1, "all_accuracy": 0.625}
    assert values == expected | {"novel_detected": 0.5, "accuracy": 0.375}
    assert "novel_accuracy" not in OpenWorldMetrics(4)(truth, truth)
    heads, truth = torch.randint(5, (2, 100))
    expected = normalized_mutual_info_score(truth[truth > 0], heads[truth > 0])
    assert OpenWorldMetrics(1)(heads, truth)["novel_nmi"] == pytest.approx(expected)


@pytest.mark.parametrize("total", [6, None])
def test_orca_finds_the_novel_classes_and_their_number(total):
    module, data, trainer = ORCA(nn.Identity(), 3, total), three_seen(), toy.trainer(max_epochs=2)
    trainer.fit(module, datamodule=data)
    (metrics,) = trainer.test(module, datamodule=data, verbose=False)
    assert metrics["test_all_accuracy"] == metrics["test_seen_accuracy"] == 1
    assert (module.class_count, module(groups()[0]).shape) == (6, (300, 6))
    assert module.margin == pytest.approx(
        1 - module(groups()[0]).softmax(1).amax(1).mean().item(), abs=0.01
    )


def test_pruning_spares_seen_heads_and_frozen_layers_stay():
    network = nn.Sequential(nn.Linear(12, 12), nn.Linear(12, 12))
    before = [layer.weight.clone() for layer in network]
    module = ORCA(network, 3, 6, trainable=["1"])
    toy.trainer(max_epochs=1).fit(module, datamodule=three_seen())
    assert [torch.equal(a.weight, b) for a, b in zip(network, before, strict=True)] == [True, False]
    module.prune(smallest=1000)
    assert module(groups()[0]).shape == (300, 3)


def _discover(flags, budgets=(30, 33), total=6):
    x, y = groups()
    data = three_seen(classes=NAMES[:3], new_classes=True)
    module = ORCA(nn.Identity(), 3, total)
    loop = Acquisition(
        TypicalOfGroups(),
        budgets,
        1,
        oracle=lambda ids: [NAMES[y[i]] for i in ids],
        ledger="labels.db",
    )
    toy.trainer(loop, **flags).fit(module, datamodule=data)
    named = [data.pool.classes[head] for head in module(x).argmax(1)]
    return data.pool.classes, named == [NAMES[label] for label in y], loop.history[0]["metrics"]


def test_one_label_names_each_group_and_a_resume_keeps_the_numbers():
    classes, all_right, _ = _discover({})
    assert all_right
    assert (classes[:3], sorted(classes)) == (NAMES[:3], NAMES)
    assert _discover({}, budgets=(30, 33, 40))[:2] == (classes, True)


def test_classes_beyond_the_heads_get_new_ones():
    assert _discover({}, budgets=(30, 120), total=4)[1]


def test_two_ranks_name_the_same_groups():
    first, second = on_two_ranks(_discover, DDP)
    assert first == second
    assert first[1]
    assert first[2]["test_novel_accuracy"] == 1


def test_a_simulation_keeps_the_datasets_class_numbers():
    loop, module, _ = toy.run(
        TypicalOfGroups(), [30, 31, 33], ORCA(nn.Identity(), 3, 6), three_seen(), 1
    )
    assert module.named_classes == list(range(6))
    assert loop.history[-1]["metrics"]["test_accuracy"] == 1


def test_an_undeclared_name_is_refused_unless_new_classes_are_allowed():
    data = three_seen(classes=NAMES[:3])
    with pytest.raises(OracleError, match="unknown class 'dog'"):
        toy.run(
            TypicalOfGroups(),
            [30, 31],
            ORCA(nn.Identity(), 3, 6),
            data,
            1,
            oracle=lambda ids: ["dog"],
        )


def test_uslt_losses():
    strong, neighbour, prior = (
        torch.tensor([[1.0, 0, 0]]),
        torch.tensor([[2.0, 1, 0]]),
        torch.tensor([0.5, 0.3, 0.2]),
    )
    losses = [local_loss(neighbour, strong, prior, a, 0.25).item() for a in (0, 1, 5)]
    assert losses == pytest.approx([0.4767, 0.2529, 1.4684], abs=1e-4)
    module = USLT(nn.Identity(), 3, heads=1)
    module.priors[0] = prior
    module._update_priors(neighbour[None])
    assert module.priors[0].tolist() == pytest.approx([0.5826, 0.2724, 0.1450], abs=1e-4)

    plain = torch.tensor([[5.0, 0], [4, 0], [0, 5], [1, 0]])
    strong = torch.tensor([[1.0, 0], [0, 0], [0, 2], [0, 0]])
    losses = [global_loss(plain, strong, 0.95, form).item() for form in REDUCTIONS]
    assert losses == pytest.approx([0.3151, 0.4726, 0.2833, 0.2363], abs=1e-4)
    assert global_loss(plain, strong, 1, "cluster_mean") == 0


def test_uslt_sees_neighbours_and_picks_before_any_label():
    class Watched(USLT):
        def losses(self, batch):
            own, shown = (torch.cdist(batch.unlabeled[view], x).argmin(1) for view in (0, 2))
            assert torch.equal(y[own], y[shown])
            assert (own != shown).float().mean() > 0.8
            return super().losses(batch)

    x, y = groups()
    data = PoolDataModule(
        TensorDataset(x, y), strong_transform=torch.clone, unlabeled_batch_size=100
    )
    toy.run(ClusterConfidence(), [0, 12], Watched(nn.Identity(), 12, lr=0.05), data, 3)
    assert y[data.pool.labeled].unique().tolist() == list(range(6))


def test_cluster_picks_take_turns_and_rank_beyond_rounding():
    logits = torch.tensor([[40.0, 0, 0], [50, 0, 0], [30, 0, 0], [0, 1, 0], [0, 2, 0]])
    assert select(ClusterConfidence(), 4, logits=logits).tolist() == [1, 4, 0, 3]
    assert select(ClusterConfidence(), 1, logits=logits, labeled=[2]).tolist() == [4]


def test_contrastive_loss_matches_a_plain_loop():
    views = F.normalize(torch.randn(8, 5))
    expected = 0
    for row in range(8):
        weights = {
            other: (views[row] @ views[other] / 0.1).exp() for other in range(8) if other != row
        }
        expected -= (weights[(row + 4) % 8] / sum(weights.values())).log() / 8
    torch.testing.assert_close(contrastive_loss(3 * views[:4], views[4:], 0.1), expected)


def _gradient_of_a_share(ranks):
    torch.manual_seed(0)
    layer, views = nn.Linear(5, 3), torch.randn(2, 8, 5)
    if ranks > 1:
        torch.distributed.init_process_group(
            "gloo", rank=(rank := int(os.environ["LOCAL_RANK"])), world_size=2
        )
        layer, views = nn.parallel.DistributedDataParallel(layer), views.chunk(2, dim=1)[rank]
    contrastive_loss(*map(rows_of_all_ranks, layer(views)), 0.5).backward()
    return next(layer.parameters()).grad


def test_negatives_from_all_ranks_give_the_gradient_of_one_process():
    for gradient in on_two_ranks(_gradient_of_a_share, 2):
        torch.testing.assert_close(gradient, _gradient_of_a_share(1))


@pytest.mark.parametrize("channels", [1, 3])
def test_simclrs_encoder_feeds_the_others_on_images(channels):
    images = torch.randint(256, (24, channels, 16, 16), dtype=torch.uint8)
    data = PoolDataModule(
        TensorDataset(images, torch.arange(24) % 2),
        labeled=range(8),
        views=ImageViews(),
        batch_size=8,
    )
    toy.trainer(max_epochs=1).fit(
        simclr := SimCLR(SmallConvNet(2, channels, 2).stages), datamodule=data
    )
    for module in (ORCA(simclr.network, 2, 4), USLT(simclr.network, 4)):
        toy.trainer(max_epochs=1).fit(module, datamodule=data)
        assert module(ImageViews().plain(images)).shape == (24, 4)


def test_labeled_strays_do_not_hide_an_unnamed_group():
    x, y = groups()
    heads = y.where(y < 3, 2)
    strays, named = (y == 1).nonzero().flatten()[-9:], torch.tensor([0, 2, 6, 8])
    labeled = torch.cat([strays, named])
    labels = torch.cat([torch.zeros(9, dtype=torch.int64), heads[named]])
    picks = select(
        TypicalOfGroups(),
        1,
        features=x,
        logits=5.0 * F.one_hot(heads),
        labeled=labeled,
        labels=labels,
    )
    assert y[picks] == 1
