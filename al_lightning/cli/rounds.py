"""`next` and `predict`: the commands that train."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

from al_lightning.cli.answers import print_csv
from al_lightning.core.catalog import Catalog
from al_lightning.core.files import write_whole
from al_lightning.labels import Ledger, label_studio, request_files
from al_lightning.labels.files import as_csv
from al_lightning.labels.people import SHEET
from al_lightning.labels.previews import with_fields
from al_lightning.labels.requests import latest_request
from al_lightning.labels.summary import summarise
from al_lightning.labels.whereabouts import path_of
from al_lightning.learner import Learner
from al_lightning.project.directory import hold, open_project, start_project

_MOST_IN_A_REQUEST = 10_000
_NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl")


def run_next(
    samples: Path | None,
    project: Path,
    classes: list[str],
    count: int | None,
    size: int | None,
    validation: float | None,
    more: bool,
    describe: list[tuple[str, str]],
    source: str | None,
    **options: Any,
) -> None:
    if count is not None and not 1 <= count <= _MOST_IN_A_REQUEST:
        raise ValueError(f"--count must be from 1 to {_MOST_IN_A_REQUEST:,}, not {count}.")
    if validation is not None and not 0 <= validation < 1:
        raise ValueError(f"--validation must be at least 0 and below 1, not {validation}.")
    if size is not None and not 8 <= size <= 1024:
        raise ValueError(f"--size must be from 8 to 1,024, not {size}.")
    if samples is None or samples.is_dir():  # a table has to be read before a project can start
        ledger = start_project(project, classes, samples) if samples else open_project(project)
        samples = _free_pool(ledger, samples, project)
    options |= {"descriptions": dict(describe), "source": False if source == "" else source}
    learner = Learner(
        samples, classes, project=project, validation=validation, size=size, say=print, **options
    )
    ledger, kind = learner.ledger, "image" if samples.is_dir() else "sample"
    with learner.holding(patience=0) as round_:
        ledger.update_settings(count=(count := count or ledger.settings().get("count", 50)))
        with ledger.transaction() as db:
            last = latest_request(db)
        if stays := last is not None and round_.awaits(last) and not more:
            print("The last request has no answer yet, so it stays. Use --more to pick more.")
        requested = learner.write_request() if stays or learner.ask(count) else 0
        report, now = learner.write_report(), summarise(ledger, round_.catalog)
    if report is not None:
        print(f"Trained on {now.training} labels. {now.advice}\nThe report is {report}")
    if not requested:
        print(f"Every {kind} has been labeled or requested.")
        return
    print(f"Request {now.requests} has {requested} {kind}s. Label them in one of these ways:")
    print(f"  in a browser      {project / request_files.PAGE}")
    print(f"  in a spreadsheet  {project / SHEET}")
    print(f"  in Label Studio   {project / request_files.TASKS}, with {request_files.CONFIG}")
    for line in label_studio.settings(samples.resolve()).splitlines() if samples.is_dir() else ():
        print(f"      {line}")
    print(f"Then run: al-lightning import FILE --project {shlex.quote(str(project))}")
    if earlier := now.pending - requested:
        print(
            f"{earlier} {kind}s of earlier requests are still pending. Their files are in "
            f"{project / request_files.EARLIER}, and `al-lightning pending` lists them."
        )


def run_predict(samples: Path | None, project: Path, output: Path | None) -> None:
    if samples is not None and not samples.exists():
        raise FileNotFoundError(f"There is no file or folder {samples}.")
    if output and output.suffix.lower() in _NOT_CSV:
        raise ValueError(f"Predictions are written as CSV. Name the file {output.stem}.csv.")
    ledger, say = open_project(project), partial(print, file=sys.stderr)
    for source in filter(None, (samples, path_of(ledger))):
        if output and output.resolve() == source.resolve():
            raise ValueError(f"{output} holds the samples. Write the predictions to another file.")
    if samples and samples.is_dir() and ledger.settings().get("table"):
        raise ValueError(f"The project learns from a table, and {samples} is a folder.")
    catalog: Catalog | None
    if samples and ledger.settings().get("table") and path_of(ledger) is None:
        say("The project's own samples are in a script, so this is the model that it last trained.")
        from al_lightning.project import load_classifier  # it loads torch

        catalog, guesses = load_classifier(project).predictions(samples)
    else:
        learner = Learner(_free_pool(ledger, None, project), project=project, say=say)
        with learner.holding(patience=0):
            catalog, guesses = learner.predictions(samples)
    # Not called `label`, so that this file can never be imported as answers.
    header = ("sample_id", "prediction", "confidence")
    text = as_csv(*with_fields(header, ((name, *guess) for name, guess in guesses), catalog))
    if output is None:
        print_csv(text)
    else:
        write_whole(output, text)
        say(f"Wrote {len(guesses)} predictions to {output}")


def _free_pool(ledger: Ledger, samples: Path | None, project: Path) -> Path:
    """The project's folder or table. These refusals come before the slow start of torch."""
    with hold(ledger, patience=0):
        path = samples or path_of(ledger)
    if path is None:
        raise ValueError(f"The samples of {project} are not in a folder or a file: run its script.")
    if not path.exists():
        raise FileNotFoundError(
            f"The samples are no longer in {path}. Give their new place: al-lightning next SAMPLES "
            f"--project {project}"
        )
    return path
