"""`next` and `predict`: the commands that train."""

import shlex
import sys
from functools import partial
from pathlib import Path

from al_lightning.cli.ledger import print_csv
from al_lightning.core.files import write_whole
from al_lightning.core.text import brief
from al_lightning.labels import label_studio, requests
from al_lightning.labels.people import People
from al_lightning.labels.sheets import as_csv
from al_lightning.labels.validation import learning_curve, verdict
from al_lightning.project.directory import REPORT, Project

_MOST_IN_A_REQUEST = 10_000


def run_next(
    images: Path | None,
    project: Path,
    classes: list[str],
    count: int | None,
    encoder: str | None,
    size: int | None,
    validation: float | None,
    more: bool,
) -> None:
    if count is not None and not 1 <= count <= _MOST_IN_A_REQUEST:
        raise ValueError(f"--count must be from 1 to {_MOST_IN_A_REQUEST:,}, not {count}.")
    if validation is not None and not 0 <= validation < 1:
        raise ValueError(f"--validation must be at least 0 and below 1, not {validation}.")
    if size is not None and not 8 <= size <= 1024:
        raise ValueError(f"--size must be from 8 to 1,024, not {size}.")
    opened = Project.updated(project, images, classes)
    with opened.alone():
        for path, counts in People(project).collect(opened.ledger, images or opened.images):
            print(f"From {path}: {counts}")
        from al_lightning.project.rounds import open_round  # slow, so after the quick refusals

        round_ = open_round(opened, print, images, encoder, size)
        settings, standing = opened.settings, round_.standing
        count = count or settings.get("count", 50)
        validation = settings.get("validation", 0.2) if validation is None else validation
        opened.ledger.update_settings(count=count, validation=validation)

        cycle = max(standing.requests, default=None)
        if cycle is not None and standing.untouched(cycle) and not more:
            print("The last request has no answer yet, so it stays. Use --more to pick more.")
        else:
            cycle = round_.new_request(count, validation)
        requested = 0 if cycle is None else round_.write_request(cycle)
        round_.write_report()

    if round_.classifier is not None:
        print(f"Trained on {len(round_.labels)} labels. {verdict(learning_curve(opened.ledger))}")
        print(f"The report is {project / REPORT}")
    if cycle is None:
        print("Every image has been labeled or requested.")
        return
    print(f"Request {cycle + 1} has {requested} images. Label them in one of these ways:")
    print(f"  in a browser      {project / requests.PAGE}")
    print(f"  in a spreadsheet  {project / requests.SHEET}")
    print(f"  in Label Studio   {project / requests.TASKS}, with {requests.CONFIG}")
    print(
        "".join(f"      {line}\n" for line in label_studio.settings(round_.root).splitlines()),
        end="",
    )
    print(f"Then run: al-lightning import FILE --project {shlex.quote(str(project))}")
    if earlier := len(round_.standing.pending) - requested:
        print(
            f"{earlier} images of earlier requests are still pending; those files are in "
            f"{project / requests.EARLIER}"
        )


def run_predict(images: Path | None, project: Path, output: Path | None) -> None:
    opened, say = Project(project), partial(print, file=sys.stderr)
    if images is not None and not images.is_dir():
        raise FileNotFoundError(f"There is no folder {images}.")
    with opened.alone():
        People(project).collect(opened.ledger, opened.images)
        if not opened.ledger.entries():
            raise ValueError("The project has no labels yet. Import some first.")
        from al_lightning.project.rounds import open_round  # slow, so after the quick refusals

        round_ = open_round(opened, say)
        if round_.classifier is None:
            raise ValueError("None of the project's labels can be trained on.")
        encoded = round_.encoded if images is None else round_.encoder.encode_folder(images)
    if images is not None and encoded.unreadable:
        say(
            f"Skipped {len(encoded.unreadable)} unreadable files: "
            f"{brief(list(encoded.unreadable))}."
        )
    guesses = round_.classifier.classify(encoded.features)
    # Not called `label`, so that this file can never be imported as answers.
    text = as_csv(
        ("sample_id", "prediction", "confidence"),
        [(name, *guesses[encoded.rows[d]]) for name, d in encoded.digests.items()],
    )
    if output is None:
        print_csv(text)
    else:
        write_whole(output, text)
        say(f"Wrote {len(encoded.digests)} predictions to {output}")
