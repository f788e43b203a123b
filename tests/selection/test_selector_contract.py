"""What every exported selector promises. A new one is covered as soon as it is exported."""

import pickle

import numpy as np
import pytest
import torch

from al_lightning import select, selection
from al_lightning.core.selector import Selector

EXPORTS = [getattr(selection, name) for name in selection.__all__]
SELECTORS = [each for each in EXPORTS if isinstance(each, type) and issubclass(each, Selector)]


def over(selectors):
    return pytest.mark.parametrize(
        "selector", [each() for each in selectors], ids=[each.__name__ for each in selectors]
    )


every_selector = over(SELECTORS)
every_reader = over([each for each in SELECTORS if each.needs])
every_feature_reader = over([each for each in SELECTORS if "features" in each.needs])


def row_shape(name):
    if name in ("dropout_logits", "committee_logits"):
        return (3, 4)
    if name.endswith("logits"):
        return (4,)
    return (6,) if name.endswith("features") else ()


def inputs_for(selector, rows=60):
    generator = torch.Generator().manual_seed(0)
    return {
        name: torch.randn(rows, *row_shape(name), generator=generator)
        for name in selector.needs or ("features",)
    }


def changed(inputs, change):
    return {name: change(tensor) for name, tensor in inputs.items()}


def assert_valid(picks, count, rows, labeled=()):
    assert picks.dtype == torch.int64
    assert picks.shape == (count,)
    assert len(set(picks.tolist())) == count
    assert set(picks.tolist()) <= set(range(rows)) - set(labeled)


@every_selector
@pytest.mark.parametrize(
    ("rows", "labeled", "count"),
    [(60, 0, 1), (60, 7, 10), (60, 0, 60), (60, 50, 9), (60, 59, 1), (1, 0, 1), (2, 0, 1)],
)
def test_picks_distinct_unlabeled_rows(selector, rows, labeled, count):
    picks = select(selector, count, labeled=range(labeled), **inputs_for(selector, rows))
    assert_valid(picks, count, rows, range(labeled))


@every_selector
@pytest.mark.parametrize(("rows", "labeled"), [(9, 0), (9, 9), (0, 0)])
def test_a_budget_of_zero_picks_nothing(selector, rows, labeled):
    assert_valid(select(selector, 0, labeled=range(labeled), **inputs_for(selector, rows)), 0, rows)


DEGENERATE = {
    "zeros": torch.zeros_like,
    "one row": lambda tensor: tensor[torch.zeros(60, dtype=torch.int64)],
    "three rows": lambda tensor: tensor[torch.arange(60) % 3],
    "huge": lambda tensor: tensor * 1e25,
    "tiny": lambda tensor: tensor * 1e-25,
    "far away": lambda tensor: tensor + 1e4,
    "one outlier": lambda tensor: torch.cat([tensor[1:], tensor[:1] * 1e9]),
}


@every_selector
@pytest.mark.parametrize("pool", DEGENERATE)
@pytest.mark.parametrize("labeled", [(), (0, 1, 5)])
def test_degenerate_pools_still_fill_the_budget(selector, pool, labeled):
    inputs = changed(inputs_for(selector), DEGENERATE[pool])
    assert_valid(select(selector, 12, labeled=labeled, **inputs), 12, 60, labeled)


@every_feature_reader
@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_the_scale_of_the_features_does_not_matter(selector, scale):
    inputs = inputs_for(selector)
    scaled = inputs | {"features": inputs["features"] * scale}
    assert select(selector, 9, labeled=[1, 2], **scaled).equal(
        select(selector, 9, labeled=[1, 2], **inputs)
    )


@every_selector
def test_the_seed_alone_fixes_the_picks(selector):
    inputs = inputs_for(selector)
    state = torch.get_rng_state()
    picks = select(selector, 9, seed=3, **inputs)
    assert torch.get_rng_state().equal(state)
    torch.rand(1)
    assert select(pickle.loads(pickle.dumps(selector)), 9, seed=3, **inputs).equal(picks)


@every_selector
def test_inputs_are_left_unchanged(selector):
    inputs = changed(inputs_for(selector), lambda tensor: tensor.requires_grad_())
    select(selector, 9, labeled=[4], **inputs)
    assert all(inputs[name].equal(fresh) for name, fresh in inputs_for(selector).items())


@every_selector
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_any_precision_gives_the_picks_of_the_same_values_in_float32(selector, dtype):
    inputs = changed(inputs_for(selector), lambda tensor: tensor.to(dtype))
    expected = select(selector, 9, **changed(inputs, torch.Tensor.float))
    with torch.autocast("cpu"):
        assert select(selector, 9, **inputs).equal(expected)


@every_selector
def test_arrays_in_any_layout_work_like_tensors(selector):
    inputs = inputs_for(selector)
    arrays = changed(inputs, lambda tensor: np.asfortranarray(tensor.numpy()))
    assert select(selector, 9, labeled=np.array([3]), **arrays).equal(
        select(selector, 9, labeled=[3], **inputs)
    )


@every_reader
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_broken_values_are_refused_by_name_and_row(selector, value):
    for name in selector.needs:
        inputs = inputs_for(selector)
        inputs[name][17] = value
        with pytest.raises(ValueError, match=f"{name} has NaN or infinite values in rows .*17"):
            select(selector, 5, **inputs)


@every_reader
def test_missing_and_misshapen_inputs_are_refused(selector):
    inputs = inputs_for(selector)
    for name in selector.needs:
        with pytest.raises(ValueError, match=f"needs {name}="):
            select(selector, 5, **inputs | {name: None})
        with pytest.raises(ValueError, match="a row for each sample"):
            select(selector, 5, **inputs, other=inputs[name][:-1])
        if row_shape(name):
            with pytest.raises(ValueError, match="shape"):
                select(selector, 5, **inputs | {name: torch.ones(60)})


@every_selector
@pytest.mark.parametrize(
    ("count", "labeled", "message"),
    [
        (5, [60], "out of range"),
        (5, [-1], "out of range"),
        (5, [True] * 60, "row numbers"),
        (5, [0.5], "row numbers"),
        (60, [0], "Cannot pick 60 from 59"),
        (-1, [], "Cannot pick -1"),
    ],
)
def test_impossible_requests_are_refused(selector, count, labeled, message):
    with pytest.raises(ValueError, match=message):
        select(selector, count, labeled=labeled, **inputs_for(selector))
