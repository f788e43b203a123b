"""What holds for every kind of sample, from every source."""

import json
import shutil
from pathlib import Path

import pytest

from al_lightning import Learner
from al_lightning.inputs.encoders import KINDS
from al_lightning.labels import LedgerError
from al_lightning.project import load_classifier
from tests.inputs.kinds import IN_FILES, SOURCES, saved, truth
from tests.projects import CLASSES, cli, rows_of

NUMBERS = range(90)


class Case:
    def __init__(self, name, request):
        self.kind, self.make = SOURCES[name]
        self.options = {}
        if self.kind == "images":
            self.options = {"encoder": "encoder.pt", "size": 8}
        elif self.kind == "texts":
            self.options = {"encoder": request.getfixturevalue("sentences")}

    def learner(self, numbers=NUMBERS, **options):
        source = self.make([*numbers], "pool")
        learner = Learner(source, CLASSES, project="project", **self.options | options)
        self.number = dict(zip(learner.ids, numbers, strict=True))
        return learner

    def answers(self, ids):
        return {each: truth(self.number[each]) for each in ids}

    def taught(self, numbers=NUMBERS, count=12, **options):
        learner = self.learner(numbers, **options)
        learner.teach(self.answers(learner.ask(count)))
        return learner


@pytest.fixture(params=SOURCES)
def case(request):
    return Case(request.param, request)


@pytest.fixture(params=IN_FILES)
def in_file(request):
    return Case(request.param, request)


def names(guesses):
    return [name for name, _ in guesses]


def test_every_kind_of_encoder_has_a_source_here():
    covered = {"table" if kind in ("texts", "rows") else kind for kind, _ in SOURCES.values()}
    assert covered == set(KINDS)


def test_it_learns_and_its_saved_model_predicts_the_same(case):
    learner = case.taught()
    assert names(learner.predict()) == [*map(truth, NUMBERS)]
    new = case.make([*range(200, 206)], "new")
    guesses = learner.predict(new)
    assert names(guesses) == [*map(truth, range(200, 206))]
    again = load_classifier("project").predict(new)
    assert names(again) == names(guesses)
    assert [c for _, c in again] == pytest.approx([c for _, c in guesses], abs=0.02)


def test_labels_follow_their_samples_when_the_pool_changes(case):
    labeled = sorted(case.number[each] for each in case.taught().labels())
    shutil.rmtree("project/cache", ignore_errors=True)
    learner = case.learner([n for n in [*range(100, 110), *reversed(NUMBERS)] if n != labeled[0]])
    assert learner.labels() == case.answers(learner.labels())
    assert sorted(case.number[each] for each in learner.labels()) == labeled[1:]
    assert not {case.number[each] for each in learner.ask(200)} & set(labeled)


def test_copies_are_asked_for_once(case):
    asked = case.learner([*range(30), *range(30)], validation=0.3).ask(100)
    assert sorted(case.number[each] for each in asked) == [*range(30)]


def test_another_pool_is_refused(case):
    case.taught()
    with pytest.raises(LedgerError, match="another pool"):
        case.learner(range(200, 290))


def test_a_request_shows_its_samples_and_its_sheet_imports(case):
    learner = case.taught()
    asked = learner.ask(10)
    learner.write_request()
    page = Path("project/request.html").read_text().split('json">')[1].split("</script>")[0]
    shown = [bool(item["picture"] or item["fields"]) for item in json.loads(page)["items"]]
    assert shown == [case.kind != "array"] * 10
    assert Path("project/label-studio-tasks.json").exists() == (case.kind != "array")
    rows = rows_of(Path("project/request.csv").read_text())
    for row, label in zip(rows, case.answers(asked).values(), strict=True):
        row["label"] = label
    cli("import", saved(rows[::-1], "answers.csv"))
    assert learner.labels() == case.answers(learner.labels())
    assert (len(learner.labels()), learner.pending()) == (22, [])
    assert "22 labels" in learner.write_report().read_text()


def test_three_rounds_with_no_code(in_file):
    source = in_file.make([*NUMBERS], "pool")
    flags = [each for name, value in in_file.options.items() for each in (f"--{name}", value)]
    Path("classes.txt").write_text("\n".join(CLASSES))
    cli("next", source, "--classes", "classes.txt", "--count", 8, *flags)
    number = dict(zip(map(str, Learner(source, project="project").ids), NUMBERS, strict=True))
    for _ in range(3):
        rows = rows_of(cli("pending"))
        for row in rows:
            row["label"] = truth(number[row["sample_id"]])
        assert "8 new labels" in cli("import", saved(rows, "answers.csv"))
        cli("next")
    predicted = rows_of(cli("predict"))
    assert [row["prediction"] for row in predicted] == [*map(truth, NUMBERS)]
    Path("export.csv").write_text(cli("export"))
    assert "0 new labels, 0 corrections, 24 already known" in cli("import", "export.csv")
    Path(source).rename("elsewhere" + Path(source).suffix)
    assert len(rows_of(cli("export"))) == 24
    assert "no answer yet" in cli("next", "elsewhere" + Path(source).suffix)
