"""Random histories of a project, against the rules as they would be told to a person."""

import csv
import shutil
import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from al_lightning.labels.importing import Options, import_answers
from al_lightning.labels.round import Round
from al_lightning.labels.whereabouts import catalog_of
from al_lightning.project.directory import start_project
from tests.projects import square

CLASSES, SKIP, OWNER = ["a", "b", "c", "d"], "(skip)", ""
people = st.sampled_from([OWNER, "Ana", "Ben", "Cy"])
labels = st.sampled_from([*CLASSES, SKIP])
anyone = st.integers(0, 100)


class Rules:
    """Images are numbers. Everything is worked out afresh from the list of answers."""

    def __init__(self):
        self.answers, self.merged = [], {}

    def after_merges(self, label):
        return self.after_merges(self.merged[label]) if label in self.merged else label

    def standing(self, image):
        votes, decider = {}, None
        for about, person, label, decides in self.answers:
            if about != image:
                continue
            label = self.after_merges(label)
            if person == OWNER:
                votes = {p: said for p, said in votes.items() if said in (label, SKIP)}
            votes[person] = label
            if decides or (decider is not None and person == OWNER):
                decider = person
            elif person == decider and label == SKIP:
                decider = None
        if decider is not None:
            return votes[decider]
        counts = Counter(label for label in votes.values() if label != SKIP)
        leaders = [label for label in counts if counts[label] == max(counts.values())]
        return "(disputed)" if len(leaders) > 1 else [SKIP, *leaders][-1]


class Project(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.folder = Path(tempfile.mkdtemp())
        self.images, self.rules = self.folder / "images", Rules()
        self.files, self.made, self.sheets, self.asked = {}, 0, [], set()
        for number in range(4):
            self.put(f"{number}.png")
        self.ledger = start_project(self.folder / "project", CLASSES, self.images)

    def teardown(self):
        shutil.rmtree(self.folder)

    def put(self, name, image=None):
        self.made += 1
        self.files[name] = self.made if image is None else image
        square(self.images / name, 0, self.files[name])

    def some_file(self, number):
        return sorted(self.files)[number % len(self.files)]

    # The folder. The first image stays, so that it is always the same pool.

    @rule(which=anyone)
    def copy(self, which):
        self.put(f"{self.made}.png", self.files[self.some_file(which)])

    @rule(which=anyone, other=anyone)
    def swap_names(self, which, other):
        first, second = self.some_file(which), self.some_file(other)
        images = self.files[second], self.files[first]
        self.put(first, images[0])
        self.put(second, images[1])

    @rule(which=anyone)
    def rename(self, which):
        (self.images / (old := self.some_file(which))).unlink()
        self.put(f"more/{self.made}.png", self.files.pop(old))

    @rule(which=anyone)
    def replace(self, which):
        if self.files[name := self.some_file(which)] != 1:
            self.put(name)

    # Requests and answers.

    def open_round(self):
        return Round(self.ledger, catalog_of(self.ledger), lambda _: None)

    @rule(count=st.integers(1, 3))
    def ask(self, count):
        def pick(wanted, passed):
            return [name for name in sorted(self.files) if name not in passed][:wanted]

        round_ = self.open_round()
        request = round_.request(round_.draft(count, 0), pick)
        images = [self.files[name] for name in request.samples] if request else []
        free = {*self.files.values()} - self.asked - {each[0] for each in self.rules.answers}
        assert len(set(images) & free) == len(images) == min(count, len(free))
        self.asked.update(images)

    @rule(
        person=people,
        rows=st.dictionaries(anyone, labels, min_size=1, max_size=3),
        timed=st.booleans(),
    )
    def new_sheet(self, person, rows, timed):
        """Like ours, it has each sample's key beside the name that the sample has today."""
        names = {self.files[name]: name for name in map(self.some_file, rows)}
        keys = catalog_of(self.ledger).keys(names.values())
        time = datetime.now(UTC).isoformat() * timed
        sheet = {"by": person, "path": self.folder / f"{len(self.sheets)}.csv", "rows": {}}
        for (image, name), label in zip(names.items(), rows.values(), strict=False):
            sheet["rows"][image] = [name, label, keys[name], time]
            self.rules.answers.append((image, person, label, False))
        self.sheets.append(sheet)
        self.take(sheet)

    @precondition(lambda self: self.sheets)
    @rule(which=anyone, moved=st.booleans())
    def import_again(self, which, moved):
        sheet = self.sheets[which % len(self.sheets)]
        if moved:
            sheet["path"] = sheet["path"].rename(sheet["path"].with_stem(sheet["path"].stem + "m"))
        self.take(sheet, saved_again=not moved)

    @precondition(lambda self: self.sheets)
    @rule(which=anyone, row=anyone, label=labels)
    def edit_an_old_sheet(self, which, row, label):
        sheet = self.sheets[which % len(self.sheets)]
        image, cells = [*sheet["rows"].items()][row % len(sheet["rows"])]
        if self.rules.after_merges(cells[1]) != self.rules.after_merges(label):
            cells[1] = label
            self.rules.answers.append((image, sheet["by"], label, False))
        self.take(sheet)

    def take(self, sheet, saved_again=True):
        if saved_again:
            with sheet["path"].open("w", newline="") as file:
                header = ("sample_id", "label", "al_key", "time")
                csv.writer(file).writerows([header, *sheet["rows"].values()])
        before = self.labels()
        options = Options(sheet["by"] or None)
        changes = import_answers(self.ledger, catalog_of(self.ledger), sheet["path"], options)
        touched = [image for image, label in before.items() if self.labels().get(image) != label]
        named = changes.corrected + changes.withdrawn + changes.disputed
        assert (
            len(touched) <= len(named) <= len(touched) + len(sheet["rows"].keys() - before.keys())
        )

    @rule(which=anyone, label=labels, person=people, decides=st.booleans())
    def call(self, which, label, person, decides):
        name = self.some_file(which)
        (self.ledger.settle if decides else self.ledger.record)({name: label}, by=person)
        self.rules.answers.append((self.files[name], person, label, decides))

    # Classes.

    @precondition(lambda self: len(self.rules.merged) < 2)
    @rule(pair=st.permutations(CLASSES))
    def merge(self, pair):
        name, into = map(self.rules.after_merges, pair[:2])
        if name != into:
            self.ledger.merge_classes(name, into)
            self.rules.merged[name] = into

    @rule(name=st.sampled_from(CLASSES))
    def rename_a_class(self, name):
        self.ledger.rename_class(name, f"{name} {self.made}")

    def labels(self):
        found = self.ledger.labels()
        by_image = {self.files[name]: label[0] for name, label in found.items()}
        assert len(by_image) == len(found)
        return by_image

    @invariant()
    def the_ledger_agrees(self):
        self.open_round()
        expected = {image: self.rules.standing(image) for image in self.files.values()}
        assert self.labels() == {i: label for i, label in expected.items() if label in CLASSES}
        disputed = {image for image, label in expected.items() if label == "(disputed)"}
        assert {self.files[name] for name in self.ledger.disputes()} == disputed


TestHistories = Project.TestCase
TestHistories.settings = settings(max_examples=40, stateful_step_count=30, phases=["generate"])
