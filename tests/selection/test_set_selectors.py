"""Selectors that judge a batch as a whole, against hand calculations and obvious versions."""

from collections import Counter
from itertools import permutations

import pytest
import torch
from torch.nn import functional as F

from al_lightning import select
from al_lightning.ops.distances import centred
from al_lightning.ops.kmeans import kmeans
from al_lightning.selection import (
    BADGE,
    CLUE,
    USL,
    CoreSet,
    MaxHerding,
    TypiClust,
    UncertaintyHerding,
)

LINE = torch.tensor([0, 0.4, 1, 3, 3.4, 3.7])[:, None]
TWO_CLUSTERS = torch.tensor([0, 1, 2, 2.9, 3.8, 4.7, 5.7, 6.7])[:, None]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


FEATURES, LOGITS = torch.randn(150, 12, generator=seeded(1)).split([8, 4], dim=1)
UNIT = F.normalize(FEATURES.double())
BETWEEN = torch.cdist(UNIT, UNIT).square().fill_diagonal_(0)


def clusters_of_the_pool(count):
    return kmeans(centred(FEATURES, unit_length=True), count, seeded()).clusters


def test_coreset_on_a_line():
    assert select(CoreSet(), 2, features=LINE, labeled=[0]).tolist() == [5, 2]
    assert select(CoreSet(), 2, features=[[0], [4], [9], [10]], labeled=[0]).tolist() == [3, 1]


def test_coreset_starts_anywhere_when_nothing_is_labeled():
    runs = [select(CoreSet(), 2, features=LINE, seed=seed).tolist() for seed in range(40)]
    assert {tuple(run) for run in runs} == {(0, 5), (1, 5), (2, 5), (3, 0), (4, 0), (5, 0)}


def test_badge_starts_with_the_longest_gradient():
    logits = torch.tensor([[0.7, 0.3], [0.4, 0.6]]).log()  # squared lengths 0.90 and 1.28
    assert select(BADGE(), 1, features=[[1, 2], [2, 0]], logits=logits).tolist() == [1]


def test_badge_ranks_a_model_whose_probabilities_round_to_one():
    logits = torch.tensor([[40.0, 0], [25, 0], [30, 0]])
    assert select(BADGE(), 1, features=torch.ones(3, 2), logits=logits).tolist() == [1]


def test_badge_draws_as_kmeans_plus_plus_does_on_the_whole_gradients():
    features, logits, runs = FEATURES[:5], LOGITS[:5], 1000
    residuals = logits.softmax(1) - F.one_hot(logits.argmax(1), 4)
    gradients = (residuals[:, :, None] * features[:, None]).flatten(1)
    between, first = torch.cdist(gradients, gradients).square(), int(gradients.norm(dim=1).argmax())
    seen = Counter(
        tuple(select(BADGE(), 3, features=features, logits=logits, seed=seed).tolist())
        for seed in range(runs)
    )
    for second, third in permutations(set(range(5)) - {first}, 2):
        gaps = between[[first, second]].amin(0)
        chance = float(between[first, second] / between[first].sum() * gaps[third] / gaps.sum())
        deviation = (chance * (1 - chance) / runs) ** 0.5
        assert seen[first, second, third] / runs == pytest.approx(chance, abs=3.5 * deviation)


def test_badge_never_forms_the_gradients():
    # They would take 160 GB.
    features, logits = torch.randn(2, 100, 20_000, generator=seeded())
    assert len(select(BADGE(), 5, features=features, logits=logits).unique()) == 5


@pytest.mark.parametrize("selector", [BADGE(), CLUE(), UncertaintyHerding()], ids=repr)
@pytest.mark.parametrize(("task", "shape"), [("segmentation", (3, 2, 2)), ("multilabel", (12,))])
def test_the_one_uncertain_sample_is_found_in_other_tasks(selector, task, shape):
    logits = torch.full((20, *shape), -20.0)
    logits[:, 0], logits[7] = 20, 0
    assert select(selector, 1, features=FEATURES[:20], logits=logits, task=task).tolist() == [7]


def test_herding_on_a_line():
    assert select(MaxHerding(normalize=False), 2, features=LINE).tolist() == [4, 1]
    uncertainty = torch.tensor([1, 1, 1, 0.1, 0.1, 0.1])
    logits = torch.stack([1 - uncertainty / 2, uncertainty / 2], dim=1).log()
    picks = select(UncertaintyHerding(normalize=False), 2, features=LINE, logits=logits)
    assert picks.tolist() == [1, 2]


def plain_herding(count, labeled, sigma, weights):
    kernel, taken = (-BETWEEN / sigma**2).exp(), list(labeled)
    for _ in range(count):
        taken.append(int(((kernel - kernel[taken].amax(0)).relu() @ weights.double()).argmax()))
    return taken[len(labeled) :]


def test_herding_matches_the_plain_greedy_method():
    expected = plain_herding(12, [0, 1], 1, torch.ones(150))
    inputs = {"features": FEATURES, "logits": torch.zeros(150, 2), "labeled": [0, 1]}
    assert select(MaxHerding(), 12, **inputs).tolist() == expected
    assert select(UncertaintyHerding(sigma=1), 12, **inputs).tolist() == expected


def test_uncertainty_herding_takes_its_width_from_the_labels_but_not_from_near_copies():
    top = (LOGITS / 2).softmax(1).topk(2).values
    sigma = torch.pdist(UNIT[:9]).min()
    expected = plain_herding(12, range(9), sigma, 1 - top[:, 0] + top[:, 1])
    selector = UncertaintyHerding(temperature=2)
    inputs = {"features": FEATURES, "logits": LOGITS}
    assert select(selector, 12, labeled=range(9), **inputs).tolist() == expected
    inputs = {name: torch.cat([values, values[:1] + 1e-4]) for name, values in inputs.items()}
    assert select(selector, 12, labeled=[*range(9), 150], **inputs).tolist() == expected


@pytest.mark.parametrize(("labeled", "cap"), [([], 500), ([3, 4, 5], 500), ([3, 4, 5], 4)])
def test_typiclust_matches_the_plain_method(labeled, cap):
    clusters = clusters_of_the_pool(min(len(labeled) + 10, cap))
    groups = [(clusters == each).nonzero().flatten().tolist() for each in clusters.unique()]
    groups = [group for group in groups if len(group) > 5]
    groups.sort(key=lambda group: (len(set(group) & set(labeled)), -len(group)))
    taken = list(labeled)
    for turn in range(10):
        rows = [row for row in groups[turn % len(groups)] if row not in taken]
        closest = BETWEEN[rows][:, rows].sort().values[:, 1 : 1 + min(20, len(rows) // 2)]
        taken.append(rows[closest.mean(1).argmin()])
    picks = select(TypiClust(max_clusters=cap), 10, features=FEATURES, labeled=labeled)
    assert picks.tolist() == taken[len(labeled) :]


@pytest.mark.parametrize("logits", [LOGITS, torch.tensor([[0.0, 1e4]]).expand(150, 2)])
def test_clue_picks_the_nearest_free_sample_to_each_weighted_centre(logits):
    points = FEATURES[5:]
    entropy = torch.distributions.Categorical(logits=logits[5:] / 0.5).entropy()
    centres = kmeans(points, 9, seeded(), weights=entropy if entropy.any() else None).centres
    expected = []
    for ranking in torch.cdist(centres, points).argsort() + 5:
        expected.append(next(row for row in ranking.tolist() if row not in expected))
    picks = select(CLUE(temperature=0.5), 9, features=FEATURES, logits=logits, labeled=range(5))
    assert picks.tolist() == expected


def test_usl_density_on_a_line():
    expected = [0.6, 1.5, 1.6575, 1.8519, 1.8519, 1.6575, 1.5, 0.6]
    assert USL().density(TWO_CLUSTERS, 3, seeded()).tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"passes": 1}, [3, 4]),
        ({"passes": 2, "momentum": 0}, [2, 5]),
        ({"passes": 3, "momentum": 0}, [3, 4]),
        ({"passes": 2, "momentum": 0.9}, [3, 4]),
        ({"passes": 2, "momentum": 0, "radius": 0.5}, [3, 4]),
    ],
)
def test_usl_picks_on_a_line(settings, expected):
    usl = USL(strength=0.5, power=0.5, horizon=None, **settings)
    density, labeled = usl.density(TWO_CLUSTERS, 3, seeded()), torch.zeros(8, dtype=torch.bool)
    picks = usl.pick_from_clusters(TWO_CLUSTERS, density, torch.arange(8) // 4, labeled, 2)
    assert picks.tolist() == expected


def plain_usl(usl, count, labeled):
    clusters = clusters_of_the_pool(len(labeled) + count).tolist()
    unlabeled = set(clusters) - {clusters[row] for row in labeled}
    chosen = sorted(unlabeled, key=lambda each: (-clusters.count(each), each))[:count]
    density = 1 / BETWEEN.sort().values[:, : usl.neighbours or 150 // (len(labeled) + count)].mean(
        1
    )
    between, repulsion = BETWEEN.tolist(), [0] * 150
    for _ in range(usl.passes):
        score = (density - usl.strength * torch.tensor(repulsion)).tolist().__getitem__
        picks = [max((i for i in range(150) if clusters[i] == c), key=score) for c in chosen]
        for row, gaps in enumerate(between):
            near = sorted(picks + labeled, key=gaps.__getitem__)[: usl.horizon]
            others = [gaps[pick] for pick in near if clusters[pick] != clusters[row]]
            latest = sum(gap**-usl.power for gap in others if gap < (usl.radius or torch.inf))
            repulsion[row] = usl.momentum * repulsion[row] + (1 - usl.momentum) * latest
    return picks


@pytest.mark.parametrize("labeled", [[], [10, 20, 30]])
@pytest.mark.parametrize(
    "usl",
    [
        USL(),
        USL.preset("cifar10"),
        USL.preset("cifar100", neighbours=10),
        USL.preset("imagenet-moco"),
        USL.preset("imagenet-clip", horizon=3),
    ],
)
def test_usl_matches_the_plain_method(usl, labeled):
    picks = select(usl, 8, features=FEATURES, labeled=labeled)
    assert picks.tolist() == plain_usl(usl, 8, labeled)


@pytest.mark.parametrize("selector", [USL(), TypiClust(), MaxHerding(), CoreSet()], ids=repr)
def test_later_rounds_go_to_the_classes_that_have_no_label(selector):
    classes = torch.arange(150) % 6
    features = torch.eye(8)[classes] + 0.03 * FEATURES
    picks = select(selector, 4, features=features, labeled=[0, 1])
    assert sorted(classes[picks].tolist()) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (USL, "neighbours", 1),
        (USL, "passes", 0),
        (USL, "strength", -1),
        (USL, "momentum", 1),
        (USL, "horizon", 0),
        (USL.preset, "name", "mnist"),
        (TypiClust, "max_clusters", 0),
        (MaxHerding, "sigma", 0),
        (UncertaintyHerding, "sigma", torch.nan),
        (CLUE, "temperature", -1),
    ],
)
def test_bad_settings_are_refused_at_once(make, name, value):
    with pytest.raises(ValueError, match=str(value)):
        make(**{name: value})
