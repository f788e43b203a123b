"""The operations under the selectors, against slow and obvious versions."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from al_lightning.ops import cover, distances, neighbours
from al_lightning.ops.cover import farthest_first, kernel_cover
from al_lightning.ops.distances import centred, nearest
from al_lightning.ops.draws import draw_weighted
from al_lightning.ops.groups import group_argmax, group_means
from al_lightning.ops.kmeans import kmeans
from al_lightning.ops.neighbours import nearest_neighbours

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def blobs(rows, count, spread=0.15, width=12):
    """Points around `count` centres, and the centre of each."""
    generator = seeded()
    classes = torch.randint(count, (rows,), generator=generator)
    points = torch.randn(count, width, generator=generator)[classes]
    return points + spread * torch.randn(rows, width, generator=generator), classes


def all_distances(queries, references):
    return torch.cdist(queries.double(), references.double()).square()


@pytest.fixture(scope="module", autouse=True)
def small_blocks():
    """Make a few hundred points span many tiles, cells and shortlists."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distances, "TILE", 64)
        patch.setattr(neighbours, "_CELL_ROWS", 20)
        patch.setattr(cover, "_CELL_ROWS", 40)
        patch.setattr(cover, "_SHORTLIST", 8)
        patch.setattr(cover, "_FINALISTS", 50)
        yield


@st.composite
def pools(draw):
    """Points on a small grid, so that ties and copies abound and distances are nearly exact."""
    shape = draw(st.integers(2, 260)), draw(st.integers(1, 6))
    return torch.randint(-4, 5, shape, generator=seeded(draw(st.integers(0, 99)))).float()


def assert_true_distances(points, found):
    between = all_distances(points, points).fill_diagonal_(torch.inf)
    torch.testing.assert_close(
        found.distances.double(), between.gather(1, found.rows), atol=1e-4, rtol=1e-4
    )
    assert (found.rows.sort().values.diff() > 0).all()
    assert (found.distances.diff() >= 0).all()
    return between


@quick
@given(pools())
def test_nearest_matches_the_full_matrix(points):
    queries = points.flip(0) + 0.25
    between = all_distances(queries, points)
    found, rows = nearest(queries, points)
    assert torch.allclose(found.double(), between.amin(1), atol=1e-4)
    assert torch.allclose(between.gather(1, rows[:, None])[:, 0], between.amin(1), atol=1e-4)


def test_centring_keeps_distances_that_an_offset_would_swamp():
    points = blobs(50, 3)[0] + 1e4
    moved = centred(points)
    assert torch.allclose(
        distances.squared_distances(moved, moved).double(), all_distances(points, points), atol=1e-3
    )


@quick
@given(pools(), st.sampled_from([1, 5, 20, 70, 300]))
def test_exact_neighbours_match_the_full_matrix(points, k):
    k = min(k, len(points) - 1)
    found = nearest_neighbours(points, k, seeded())
    best = assert_true_distances(points, found).topk(k, largest=False).values
    assert torch.allclose(found.distances.double(), best, atol=1e-4)


@quick
@given(pools(), st.sampled_from([1, 5, 70]))
def test_approximate_neighbours_are_distinct_other_points(points, k):
    found = nearest_neighbours(points, min(k, len(points) - 1), seeded(), exact=False)
    assert_true_distances(points, found)


def test_approximate_neighbours_find_nearly_all():
    points = blobs(1500, 12, spread=0.5)[0]
    exact, rough = (nearest_neighbours(points, 10, seeded(), exact=way) for way in (True, False))
    assert (exact.rows[:, :, None] == rough.rows[:, None]).any(2).float().mean() > 0.98


def test_a_point_whose_cells_are_too_small_is_compared_with_all(monkeypatch):
    monkeypatch.setattr(neighbours, "_PROBED_CELLS", 1)
    points = torch.cat([blobs(100, 4)[0], torch.full((1, 12), 9.0)])
    assert_true_distances(points, nearest_neighbours(points, 10, seeded(), exact=False))


def test_approximation_is_announced_unless_it_was_asked_for(monkeypatch, caplog):
    monkeypatch.setattr(neighbours, "EXACT_ROWS", 99)
    monkeypatch.setattr(cover, "EXACT_ROWS", 99)
    points, taken = blobs(100, 3)[0], torch.zeros(100, dtype=torch.bool)
    for exact in (True, False, None):
        assert not caplog.messages
        nearest_neighbours(points[:99], 3, seeded(), exact=exact)
        nearest_neighbours(points, 3, seeded(), exact=exact)
        kernel_cover(points, 3, taken, seeded(), exact=exact)
    assert ["exact=True" in message for message in caplog.messages] == [True, True]


def test_group_reductions():
    groups, values = torch.tensor([2, 0, 2, 0, 3]), torch.tensor([1.0, 5, 3, 5, 7])
    assert group_argmax(values, groups, 4).tolist() == [1, 5, 2, 4]
    weights = torch.tensor([3.0, 1, 1, 1, 0])
    means = group_means(values[:, None], groups, weights, fallback=-torch.ones(4, 1))
    assert means.flatten().tolist() == [5, -1, 1.5, -1]


def test_weighted_draws_follow_the_weights():
    counts = draw_weighted(torch.tensor([0.0, 1, 0, 3, 0]), 8000, seeded()).bincount(minlength=5)
    assert counts[[0, 2, 4]].sum() == 0
    assert counts[3] / 8000 == pytest.approx(0.75, abs=0.02)


def test_kmeans_recovers_separate_blobs():
    points, classes = blobs(900, 30)
    clusters = kmeans(points, 30, seeded()).clusters
    assert len(clusters.unique()) == len((clusters * 30 + classes).unique()) == 30


def test_kmeans_ends_at_the_weighted_means_of_its_clusters():
    points, weights = blobs(300, 5, spread=1)[0], torch.rand(300, generator=seeded())
    centres, clusters, _ = kmeans(points, 8, seeded(), weights=weights, tolerance=0)
    assert clusters.equal(all_distances(points, centres).argmin(1))
    for cluster, centre in enumerate(centres):
        inside = weights * (clusters == cluster)
        assert torch.allclose(centre, inside @ points / inside.sum(), atol=1e-4)


@quick
@given(pools(), st.integers(1, 60))
def test_kmeans_leaves_no_cluster_empty_while_distinct_points_remain(points, count):
    count = min(count, len(points))
    clusters = kmeans(points, count, seeded()).clusters
    assert len(clusters.unique()) == min(count, len(points.unique(dim=0)))


@quick
@given(pools(), st.integers(1, 40))
def test_each_farthest_pick_is_the_farthest(points, count):
    taken = torch.arange(len(points)) % 7 == 0
    between = all_distances(points, points)
    for pick in farthest_first(points, min(count, int((~taken).sum())), taken):
        gaps = between[taken].amin(0)
        assert not taken[pick]
        assert gaps[pick] >= gaps.max() - 1e-4
        taken[pick] = True


@quick
@given(pools(), st.integers(1, 30), st.sampled_from([0.1, 2.0, 6.0]))
def test_each_kernel_pick_has_the_largest_gain(points, count, sigma):
    taken = torch.arange(len(points)) % 50 == 0
    weights = torch.rand(len(points), generator=seeded())
    kernel = (-all_distances(points, points) / sigma**2).exp()
    count = min(count, int((~taken).sum()))
    for pick in kernel_cover(points, count, taken, seeded(), sigma=sigma, weights=weights):
        gains = (kernel - kernel[taken].amax(0)).relu() @ weights.double()
        assert not taken[pick]
        assert gains[pick] >= gains.max() * 0.999 - 1e-3
        taken[pick] = True


@pytest.mark.parametrize("sigma", [0.05, 3.0])
@pytest.mark.parametrize("witnesses", [0, 65_536])
def test_the_regional_cover_is_nearly_as_good_as_the_exact_one(sigma, witnesses, monkeypatch):
    monkeypatch.setattr(cover, "_WITNESSES", witnesses)
    points, weights = blobs(1200, 15, spread=0.4)[0], torch.rand(1200, generator=seeded())
    taken = torch.zeros(1200, dtype=torch.bool)

    def coverage(exact):
        picks = kernel_cover(points, 20, taken, seeded(), sigma=sigma, weights=weights, exact=exact)
        return (-all_distances(points, points[picks]).amin(1) / sigma**2).exp() @ weights.double()

    assert coverage(exact=False) > 0.98 * coverage(exact=True)


def test_impossible_sizes_are_refused():
    points, taken = torch.zeros(4, 2), torch.tensor([True, False, False, False])
    with pytest.raises(ValueError, match="4 neighbours among 4"):
        nearest_neighbours(points, 4, seeded())
    with pytest.raises(ValueError, match="5 clusters of 4"):
        kmeans(points, 5, seeded())
    with pytest.raises(ValueError, match="4 from 3"):
        farthest_first(points, 4, taken)
    with pytest.raises(ValueError, match="4 from 3"):
        kernel_cover(points, 4, taken, seeded())
