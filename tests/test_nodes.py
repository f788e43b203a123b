"""Real nodes under torchrun, with their own addresses and no shared disk. It needs root."""

import pytest

from al_lightning.labels import Ledger
from tests import nodes, toy
from tests.projects import requested, sheet

pytestmark = pytest.mark.slow
JOBS, TRUTH = "tests.node_jobs", toy.Oracle().labels


@pytest.fixture
def cluster(_isolated):
    if not nodes.available():
        pytest.skip("needs iproute2, and the right to make network namespaces")
    with nodes.cluster(3) as cluster:
        yield cluster


def agreed(outcomes):
    for outcome in outcomes:
        assert outcome.code == 0, outcome.output
        assert outcome.result == outcomes[0].result
    return outcomes[0].result


def invoiced(cluster):
    return [*map(int, (cluster.folders[0] / "invoice").read_text().split())]


def test_methods_agree_across_nodes_and_only_the_first_keeps_a_ledger(cluster):
    result = agreed(cluster.run(JOBS, "methods"))
    for name in ("TOD", "TemporalEnsembling", "ORCA"):
        assert [len(picks) for picks in result[name]["picks"]] == [12, 12, 12]
        assert all(label == TRUTH[position] for position, label in result[name]["labels"])
        assert result[name]["metrics"]["test_accuracy"] > 0.7
    assert all(visits > 0 for *_, visits in result["ensemble"])
    assert len([*cluster.folders[0].rglob("ledger.sqlite")]) == 3
    assert [path.name for path in cluster.folders[1].iterdir()] == ["al_cache"]


def test_all_nodes_end_to_wait_for_people_and_go_on_with_their_answers(cluster):
    project = cluster.folders[0] / "project"
    for answered in (0, 12):
        result = agreed(cluster.run(JOBS, "people"))
        assert (result["waiting"], len(result["labels"])) == (True, answered)
        answers = {sample: "abc"[TRUTH[int(sample)]] for sample in requested(project)}
        sheet(answers, project / f"answers/{answered}.csv")
    result = agreed(cluster.run(JOBS, "people"))
    assert (result["waiting"], len(result["labels"])) == (False, 24)
    assert not [*cluster.folders[1].iterdir()]


@pytest.mark.parametrize(
    ("place", "victim", "stored", "nodes_after"),
    [("training", "1", 24, 1), ("scoring", "1", 12, 3), ("oracle", "0", 16, 2)],
)
def test_a_killed_node_costs_no_label(cluster, place, victim, stored, nodes_after):
    assert all(outcome.code for outcome in cluster.run(JOBS, "paid", "kill", place, victim))
    ledger = Ledger(cluster.folders[0] / "labels.db")
    assert sorted(ledger.labels()) == sorted(invoiced(cluster))
    assert len(ledger.labels()) == stored

    result = agreed(cluster.run(JOBS, "paid", nodes=nodes_after))
    assert result["labels"] == [[each, TRUTH[each]] for each in sorted(invoiced(cluster))]
    assert len(result["labels"]) == 36
    assert result["metrics"]["test_accuracy"] > 0.7
    assert not [*cluster.folders[1].iterdir()]


@pytest.mark.parametrize(("place", "node"), [("scoring", "1"), ("oracle", "0")])
def test_a_failure_ends_all_nodes_with_the_cause(cluster, place, node):
    for outcome in cluster.run(JOBS, "paid", "raise", place, node):
        assert outcome.code
        assert "a disk went away" in outcome.output


def test_a_node_that_falls_silent_is_not_awaited_for_ever(cluster):
    _, survivor = cluster.run(JOBS, "paid", "unplug", "oracle", "0")
    assert survivor.code
    assert "Timed out" in survivor.output


def test_a_slow_oracle_and_selector_outlast_the_timeouts(cluster):
    assert len(agreed(cluster.run(JOBS, "slow"))["labels"]) == 24
