"""The three ways in, behind the same few calls, on the folder `images` and the folder `project`."""

from itertools import count
from pathlib import Path

from torch import nn

from al_lightning import Learner
from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import ImageFolderDataModule
from al_lightning.labels import Ledger, People
from al_lightning.methods import Supervised
from al_lightning.selection import Margin
from tests import toy
from tests.projects import CLASSES, START, cli, requested, rows_of, sheet

_files = count()


def ledger():
    return Ledger("project/ledger.sqlite")


def new_sheet(labels):
    return sheet(labels, f"sheet-{next(_files)}.csv")


class StepByStep:
    def __init__(self, validation=0):
        self.validation = validation

    def learner(self):
        options = {"encoder": "encoder.pt", "size": 8, "validation": self.validation}
        return Learner("images", CLASSES, project="project", **options)

    def ask(self, count):
        ids = (learner := self.learner()).ask(count)
        learner.write_request()
        return ids

    def answer(self, labels, by=None):
        return str(self.learner().teach(labels, by))

    def labels(self):
        return dict(self.learner().labels())

    def trained_on(self):
        pool = self.learner().datamodule(image_size=8).pool
        return {pool.names[position]: pool.classes[c] for position, c in pool.labels.items()}


class CommandLine:
    def __init__(self, validation=0):
        self.validation = validation

    def ask(self, count):
        said = cli("next", *START, "--count", count, "--validation", self.validation, "--more")
        return [] if "Every image" in said else requested()

    def answer(self, labels, by=None):
        return cli("import", new_sheet(labels), *["--by", by] * bool(by))

    def labels(self, uses=("training", "validation")):
        return {r["sample_id"]: r["label"] for r in rows_of(cli("export")) if r["use"] in uses}

    def trained_on(self):
        return self.labels(["training"])


class InAFit(CommandLine):
    """A script with `People`, whose budgets grow by what is asked for."""

    def __init__(self, validation=0):
        self.validation, self.budgets = validation, []

    def fit(self):
        data = ImageFolderDataModule("images", classes=CLASSES, image_size=8)
        network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
        people = People("project")
        loop = Acquisition(Margin(), self.budgets, 1, oracle=people, validation=self.validation)
        toy.trainer(loop, enable_checkpointing=False).fit(Supervised(network), datamodule=data)
        return data.pool

    def ask(self, count):
        before, held = set(), 0
        if Path("project/ledger.sqlite").exists():
            before = set(ledger().requests())
            held = (
                len(ledger().labels())
                + len(ledger().disputes())
                + len(StepByStep().learner().pending())
            )
        self.budgets = [*self.budgets, max([held + count, *(b + 1 for b in self.budgets)])]
        self.fit()
        return sorted(
            s for n, r in ledger().requests().items() if n not in before for s in r.samples
        )

    def labels(self):
        return dict(ledger().labels())

    def trained_on(self):
        self.budgets = self.budgets or [len(self.labels())]
        pool = self.fit()
        return {pool.names[position]: pool.classes[c] for position, c in pool.labels.items()}


INTERFACES = [StepByStep, CommandLine, InAFit]
