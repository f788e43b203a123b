"""The default model's maths, against slow and obvious versions."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from al_lightning import Learner
from al_lightning.recipes import fitting
from al_lightning.recipes import geometry as geometry_module
from al_lightning.recipes.fitting import Known, fit_head
from al_lightning.recipes.geometry import Geometry
from al_lightning.recipes.head import restored_head
from al_lightning.recipes.hints import Hint, worth_of
from al_lightning.recipes.picking import candidates
from al_lightning.recipes.ridge import Ridge, fair_part
from al_lightning.recipes.styles import for_measurements
from al_lightning.recipes.views import USUAL_KERNEL, kernel, parts_of

NONE = torch.empty(0, dtype=torch.int64)


def clusters(count=400, classes=4, apart=5.0, seed=0):
    y, generator = torch.arange(count) % classes, torch.Generator().manual_seed(seed)
    return torch.randn(count, 40, generator=generator) + apart * F.one_hot(y, 40), y


def accuracy(head, x, y):
    return (head(x).argmax(1) == y).float().mean()


def first(count, y, classes=4, hidden=NONE):
    return Known(torch.arange(count), y[:count], classes, hidden)


def test_the_kernel_is_a_sum_over_the_views():
    views = Geometry.of(clusters()[0], 0).anchor_views[:9]
    terms = zip(parts_of(views), USUAL_KERNEL, strict=True)
    expected = sum(
        share * (rate * (F.cosine_similarity(part[:, None], part[None], dim=2) - 1)).exp()
        for part, (share, rate) in terms
    )
    torch.testing.assert_close(kernel(views, views), expected)


def test_ridge_against_refits_and_a_normal_distribution():
    points, targets = torch.randn(12, 3).double(), torch.eye(2)[torch.arange(12) % 2].double() - 0.5
    among = (-torch.cdist(points, points).square()).exp()
    ridge = Ridge(among, 0.1)
    for row in range(12):
        rest = torch.arange(12) != row
        guess = among[row, rest] @ Ridge(among[rest][:, rest], 0.1).weights(targets[rest])
        torch.testing.assert_close(ridge.left_out(targets)[row], targets[row] - guess)

    def best_likelihood(noise):
        covariances = torch.logspace(-3, 2, 4000)[:, None, None] * (among + noise * torch.eye(12))
        normal = torch.distributions.MultivariateNormal(torch.zeros(12).double(), covariances)
        return normal.log_prob(targets[:, 0]).max().item()

    gain = ridge.evidence(targets) - Ridge(among, 2).evidence(targets)
    assert gain == pytest.approx(best_likelihood(0.1) - best_likelihood(2), abs=1e-3)


@given(st.lists(st.integers(-1, 3), max_size=40), st.integers(0, 45))
def test_a_fair_part_cuts_only_the_largest_classes(classes, most):
    classes = torch.tensor(classes, dtype=torch.int64)
    kept = fair_part(classes, most)
    had, has = (each.bincount(minlength=4) for each in (classes[classes >= 0], classes[kept]))
    assert len(kept.unique()) == len(kept) == min(most, had.sum())
    assert (has[has < had] >= has.max() - 1).all()


@pytest.mark.parametrize("anchors", [1000, 150])
def test_every_way_to_the_logits_agrees(anchors, monkeypatch):
    monkeypatch.setattr(geometry_module, "ANCHORS", anchors)
    x, y = clusters(apart=2)
    geometry, source = Geometry.of(x, 0), clusters(apart=2, seed=1)
    hints = [Hint.of_source(geometry.space, *source, 4)]
    head, logits = fit_head(geometry, first(60, y), hints)
    torch.testing.assert_close(head.of_pool(geometry, torch.arange(400)), head(x))
    torch.testing.assert_close(restored_head(head.state_dict())(x), head(x))
    # The fit's own logits lack each anchor's vote for itself.
    without_own = head._of(geometry.anchor_views, geometry.others(geometry.anchors))
    torch.testing.assert_close(logits, without_own, atol=1e-3, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        halved = head(x)
    assert torch.equal(halved, head(x))


def test_a_fit_that_follows_another_equals_a_fresh_one(monkeypatch):
    monkeypatch.setattr(geometry_module, "ANCHORS", 150)
    x, y = clusters(apart=2)
    used = Geometry.of(x, 0)
    for rows in (torch.arange(0, 90, 3), torch.randperm(400)[:70], NONE, torch.arange(50)):
        known = Known(rows, y[rows], 4, NONE)
        fresh = fit_head(Geometry.of(x, 0), known)
        torch.testing.assert_close(fit_head(used, known).logits, fresh.logits, atol=1e-3, rtol=0)


def test_it_keeps_improving_on_close_classes(monkeypatch):
    (x, y), test = clusters(3000, 30, apart=3), clusters(1500, 30, apart=3, seed=1)
    geometry = Geometry.of(x, 0)
    curve = [accuracy(fit_head(geometry, first(n, y, 30)).head, *test) for n in (60, 240, 2000)]
    assert curve[0] + 0.03 < curve[1] < curve[2]
    assert curve[2] > (test[0][:, :30].argmax(1) == test[1]).float().mean() - 0.06
    monkeypatch.setattr(fitting, "MOST_LABELS", 240)
    assert accuracy(fit_head(geometry, first(2000, y, 30)).head, *test) > curve[1]


def test_confidence_follows_accuracy():
    for apart in (1.5, 5):
        (x, y), (x_test, y_test) = (clusters(1000, apart=apart, seed=seed) for seed in (0, 1))
        head = fit_head(Geometry.of(x, 0), first(200, y)).head
        confidence = head(x_test).softmax(1).amax(1).mean()
        assert abs(confidence - accuracy(head, x_test, y_test)) < 0.08


def test_hidden_rows_cast_no_vote_and_an_absent_class_takes_nothing():
    x, y = clusters(apart=3)
    head = fit_head(Geometry.of(x, 0), first(20, y, 5, torch.arange(300, 400))).head
    assert torch.equal(head.guesses.sum(1) > 0, torch.arange(400) < 300)
    assert head(x).argmax(1).max() == 3


def test_a_hints_worth_is_the_factor_that_explains_the_labels():
    targets = F.one_hot(torch.arange(3000) % 3).float()
    true, noise = (targets - 1 / 3) / 2, torch.randn(3000, 3)
    worth = worth_of([true, noise], targets, Ridge(torch.zeros(3000, 3000), 1))
    torch.testing.assert_close(worth, torch.tensor([[2.0] * 3, [0] * 3]), atol=0.05, rtol=0)


def test_a_source_is_a_start_and_a_wrong_one_is_soon_dropped():
    (x, y), (others, theirs) = clusters(apart=3.5), clusters(apart=3.5, seed=1)
    geometry = Geometry.of(x, 0)
    right, wrong = (
        [Hint.of_source(geometry.space, others + 2, classes, 4)]
        for classes in (theirs, (theirs + 1) % 4)
    )
    assert accuracy(fit_head(geometry, Known.nothing(4), right).head, x, y) > 0.9
    alone, misled = (accuracy(fit_head(geometry, first(16, y), h).head, x, y) for h in ([], wrong))
    assert misled > alone - 0.01


def test_a_tables_labels_choose_the_style():
    points = torch.rand(400, 2) * 2 - 1
    views = Geometry.of(F.pad(points, (0, 1), value=4), 0).anchor_views
    noisy = (points[:, 0] + torch.randn(400) > 0).long()
    chequered = (points[:, 0] * points[:, 1] > 0).long()
    styles = (for_measurements(views, F.one_hot(each).float()) for each in (noisy, chequered))
    assert [style.ridge > 0.3 for style in styles] == [True, False]


def test_candidates_reach_the_doubtful_rows_of_a_large_pool(monkeypatch):
    monkeypatch.setattr(geometry_module, "ANCHORS", 200)
    x, y = clusters(9000, 2, apart=9)
    x[-20:] = (x[:20] + x[1:21]) / 2
    geometry, hidden = Geometry.of(x, 0), torch.arange(8995, 9000)
    among = candidates(
        geometry, fit_head(geometry, first(20, y, 2)), torch.arange(20), hidden, 5, 0
    )
    rows = set(among.rows.tolist())
    assert len(rows) == len(among.logits) == len(among.features) < 1300
    assert rows >= {*range(20), *range(8980, 8995)}
    assert rows.isdisjoint(hidden.tolist())


def test_picks_find_a_rare_class_that_lies_apart_and_the_model_keeps_it():
    x, y = clusters(3000, 2, apart=6)
    x[:20], y[:20] = x[:20] - 6 * F.one_hot(y[:20], 40) + 6 * F.one_hot(torch.tensor(2), 40), 2
    learner = Learner(x, [*"012"], project="project", validation=0)
    for _ in range(3):
        learner.teach({each: int(y[each]) for each in learner.ask(10)})
    called = torch.tensor([name == "2" for name, _ in learner.predict()])
    assert called[:20].sum() >= 16
    assert called[20:].float().mean() < 0.01
