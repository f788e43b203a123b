"""The scores of the pointwise selectors, by hand and against plain loops."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from al_lightning import select
from al_lightning.core.scan import Scan
from al_lightning.core.task import as_task
from al_lightning.selection import BALD, COD, EMAOD, Entropy, LeastConfidence, Margin


def score(selector, task="multiclass", **tensors):
    rows = len(next(iter(tensors.values())))
    return selector.score(Scan(tensors, torch.zeros(rows, dtype=torch.bool), as_task(task)))


def log(*rows):
    return torch.tensor(rows).log()


def test_worked_checks():
    now, before = log([0.7, 0.2, 0.1]), log([0.4, 0.5, 0.1])
    assert score(COD(), logits=now, previous_logits=before) == pytest.approx(0.09)
    assert score(COD(), logits=before + 3, previous_logits=now) == pytest.approx(0.09)
    assert score(COD(), logits=now, previous_logits=now) == 0
    assert score(EMAOD(), logits=now, teacher_logits=before) == pytest.approx(0.09)
    passes = log([[0.9, 0.1], [0.1, 0.9]])
    assert score(BALD(), dropout_logits=passes) == pytest.approx(0.36806, abs=1e-5)


def test_cod_prefers_the_unsure_while_it_has_nothing_to_compare_with():
    assert score(COD(), logits=log([0.9, 0.1], [0.5, 0.5])).tolist() == pytest.approx([0.18, 0.5])
    with pytest.raises(ValueError, match="two snapshots"):
        select(COD(), 1, logits=torch.randn(3, 2))


@given(st.integers(0, 1000), st.integers(2, 7), st.floats(0.1, 30))
def test_uncertainty_matches_plain_loops(seed, classes, scale):
    logits = scale * torch.randn(5, classes, generator=torch.Generator().manual_seed(seed))
    rows = [sorted(row, reverse=True) for row in logits.double().softmax(1).tolist()]
    for selector, plain in [
        (LeastConfidence(), lambda p: 1 - p[0]),
        (Margin(), lambda p: 1 - p[0] + p[1]),
        (Entropy(), lambda p: -sum(each * math.log(each) for each in p)),
    ]:
        expected = pytest.approx([plain(row) for row in rows], abs=1e-5)
        assert score(selector, logits=logits).tolist() == expected


def test_dense_scores_are_means_over_pixels():
    now, before = torch.randn(2, 4, 3, 5, 2)
    pixels = [each.movedim(1, -1).reshape(-1, 3) for each in (now, before)]
    expected = score(COD(), logits=pixels[0], previous_logits=pixels[1]).view(4, -1).mean(1)
    torch.testing.assert_close(score(COD(), logits=now, previous_logits=before), expected)


def test_other_tasks_read_outputs_their_own_way():
    now, before = torch.randn(2, 4, 3)
    moved = (now.sigmoid() - before.sigmoid()).square().mean(1)
    torch.testing.assert_close(
        score(COD(), "multilabel", logits=now, previous_logits=before), moved
    )
    moved = (now - before).square().mean(1) / 2
    torch.testing.assert_close(
        score(COD(), "regression", logits=now, previous_logits=before), moved
    )


def test_ties_do_not_all_go_to_the_first_rows():
    assert select(Margin(), 10, logits=torch.zeros(1000, 3)).max() > 500


def test_scores_do_not_depend_on_the_size_of_a_block(monkeypatch):
    logits = torch.randn(50, 4)
    whole = select(Margin(), 50, logits=logits)
    monkeypatch.setattr("al_lightning.core.selector._BLOCK_VALUES", 28)
    assert torch.equal(select(Margin(), 50, logits=logits), whole)
