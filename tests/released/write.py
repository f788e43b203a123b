"""Has a release write the files that later ones must open, and packs them with what it reported.

From the top of the repository:

    mkdir /tmp/bcfead4 && git archive bcfead4 | tar -x -C /tmp/bcfead4
    PYTHONPATH=/tmp/bcfead4 python tests/released/write.py /tmp/bcfead4

The archive is named for that folder. It has a folder for each case, with the release's own account
in `reported.json`. Ledgers and checkpoints note absolute paths, so the work is done in
/tmp/released, which is removed afterwards: no test can lean on it.
"""

import json
import shutil
import sys
import tarfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import programs
import torch
from al_lightning.labels.standing import Standing
from PIL import Image
from programs import CLASSES, LEDGER, NAMES, PROJECT, colour_of, command, requested, sheet
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn

import al_lightning.callbacks
from al_lightning.core.oracle import OracleError
from al_lightning.labels import Ledger
from al_lightning.project import load_classifier

WORK = Path("/tmp/released")
IMAGES = Path("images")


def square(name, seed):
    pixels = np.random.RandomState(seed).randint(90, size=(8, 8, 3)).astype(np.uint8)
    pixels[..., seed % 3] += 160
    (IMAGES / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(IMAGES / name)


def squares():
    for number in range(40):
        square(f"{'été/' * (number % 4 == 0)}{number:02}.png", number)


def colours(names):
    return {name: colour_of(name) for name in names}


def mistaken(label):
    return CLASSES[CLASSES.index(label) - 1]


def latest_request():
    """Its samples for training, and those for validation."""
    request = [*Ledger(LEDGER).requests().values()][-1]
    return [each for each in request.samples if each not in request.validation], request.validation


def outcome(run):
    return {"history": run.loop.history, "weights": run.weights}


def command_line():
    squares()
    torch.save(nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten()), "encoder.pt")
    start = ["--classes", ",".join(CLASSES), "--encoder", "encoder.pt", "--size", 8]
    command("next", IMAGES, *start, "--count", 12, "--validation", 0.25)
    mistakes = {}

    def with_mistake(path, names):
        """Each way of answering gets its first label wrong."""
        mistakes[str(path)] = names[0]
        return colours(names) | {names[0]: mistaken(colour_of(names[0]))}

    picks, validation = latest_request()
    wrong, renamed, replaced, removed, copied, skipped, *late, pending = picks
    path = PROJECT / "answers/first.csv"
    answered = [wrong, renamed, replaced, removed, copied, *validation]
    sheet(path, with_mistake(path, answered) | {skipped: "(skip)"})
    command("next", "--count", 8)

    picks, validation = latest_request()
    typed = with_mistake(path := PROJECT / "request.csv", picks[:3] + validation[:1])
    rows = [row | {"label": typed.get(row["sample_id"], "")} for row in programs.read_sheet(path)]
    half_filled = programs.save_sheet(path, rows).read_bytes()
    command("next")
    (kept,) = (each for each in PROJECT.glob("earlier/*.csv") if each.read_bytes() == half_filled)
    mistakes[str(kept)] = mistakes.pop(str(path))

    picks, validation = latest_request()
    said = with_mistake(path := Path("export.json"), picks[:3] + validation) | {picks[3]: None}
    tasks = json.loads((PROJECT / "label-studio-tasks.json").read_text())
    for number, task in enumerate(tasks, 1):
        name = task["data"]["sample_id"]
        task |= {
            "id": number,
            "annotations": [programs.annotation(said.get(name))] * (name in said),
        }
    path.write_text(json.dumps(tasks))
    command("import", path)

    path = Path("downloads/late.csv")
    sheet(path, with_mistake(path, late[:1]) | {late[1]: "violet"})
    command("import", path, "--new-classes", "violet")
    command("import", sheet("corrections.csv", colours(mistakes.values())))

    new_names = {renamed: "renamed.png", pending: "renamed-pending.png"}
    for old, new in new_names.items():
        (IMAGES / old).rename(IMAGES / new)
    square(replaced, 300 + CLASSES.index(mistaken(colour_of(replaced))))
    (IMAGES / removed).unlink()
    shutil.copy(IMAGES / copied, IMAGES / "copy.png")
    command("next", "--count", 3)
    assert replaced not in requested()

    names = sorted(path.relative_to(IMAGES).as_posix() for path in IMAGES.rglob("*.png"))
    predictions = load_classifier(PROJECT).predict(IMAGES / name for name in names)
    return {
        "mistakes": mistakes,
        "renamed": new_names,
        "replaced": replaced,
        "removed": removed,
        "copied": copied,
        "predictions": dict(zip(names, predictions, strict=True)),
    }


def finished():
    """Its first cycle, a correction, and then the rest with a checkpoint after each epoch."""
    programs.named(
        programs.BUDGETS[:1], lambda ids: [mistaken(NAMES[ids[0]]), *(NAMES[i] for i in ids[1:])]
    )
    first = Ledger(LEDGER).requests()[0].samples[0]
    Ledger(LEDGER).record({first: NAMES[first]}, 0, "review")
    run = programs.named(callbacks=[ModelCheckpoint("epochs", "{epoch}", save_top_k=-1)])
    Path(f"epochs/epoch={programs.EPOCHS}.ckpt").rename("middle.ckpt")
    shutil.rmtree("epochs")
    return outcome(run)


def cut_short():
    """In its second cycle, one reply is too short, and the next names an unknown class."""
    run = programs.named(programs.BUDGETS[:1])
    for oracle in (
        lambda ids: [NAMES[each] for each in ids[1:]],
        lambda ids: ["mauve", *(NAMES[each] for each in ids[1:])],
    ):
        with suppress(OracleError):
            programs.named(oracle=oracle)
    assert len(Ledger(LEDGER).rejected()) == 2
    return {"history": run.loop.history}


def unnamed():
    return outcome(programs.unnamed())


def regression():
    return outcome(programs.regression())


def people_on_points():
    """Finished, with a correction, a skip and a sample that is still pending."""
    programs.people_on_points()
    wrong, skipped, _, *rest = map(int, requested())
    answers = {wrong: mistaken(NAMES[wrong]), skipped: "(skip)"}
    sheet(path := PROJECT / "answers/first.csv", answers | {each: NAMES[each] for each in rest})
    programs.people_on_points()
    command("import", sheet("corrections.csv", {wrong: NAMES[wrong]}))
    for name in ("second", "third"):
        sheet(PROJECT / f"answers/{name}.csv", {each: NAMES[int(each)] for each in requested()})
        run = programs.people_on_points()
    assert not run.loop.waiting
    return outcome(run) | {"mistakes": {str(path): wrong}}


def people_on_images():
    """It has trained on a part of its first request, and waits for the second."""
    squares()
    programs.people_on_images()
    (wrong, skipped, *picks), validation = latest_request()
    answers = {wrong: mistaken(colour_of(wrong)), skipped: "(skip)"}
    sheet(path := PROJECT / "answers/first.csv", answers | colours(picks[2:] + validation[1:]))
    run = programs.people_on_images()
    command("import", sheet("corrections.csv", colours([wrong])))
    assert run.loop.waiting
    return outcome(run) | {"mistakes": {str(path): wrong}}


def account():
    ledger = Ledger(LEDGER)
    standing = Standing(ledger)
    return {
        "export": programs.rows_of(command("export")),
        "labels": [*ledger.labels().items()],
        "entries": [entry._asdict() for entry in ledger.entries()],
        "requests": [
            {"cycle": cycle, "samples": request.samples, "validation": request.validation}
            for cycle, request in ledger.requests().items()
        ],
        "rejected": ledger.rejected(),
        "classes": standing.classes,
        "pending": [standing.requested[key][0] for key in standing.pending],
        "skipped": sorted(standing.requested[key][0] for key in standing.skipped),
    }


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(release):
    for package in (al_lightning, al_lightning.callbacks):
        if not Path(package.__file__).resolve().is_relative_to(release):
            sys.exit(f"{package.__name__} is not the one in {release}. Set PYTHONPATH.")
    torch.set_num_threads(1)
    cases = (command_line, finished, cut_short, unnamed, regression)
    cases += (people_on_points, people_on_images)
    WORK.mkdir()
    try:
        for case in cases:
            (folder := WORK / case.__name__).mkdir()
            with chdir(folder):
                reported = case() | account()
            text = json.dumps(reported, indent=1, default=lambda array: array.tolist())
            (folder / "reported.json").write_text(text)
        with tarfile.open(Path(__file__).with_name(f"{release.name}.tar.xz"), "w:xz") as archive:
            for folder in sorted(WORK.iterdir()):
                archive.add(folder, folder.name, filter=without_owner)
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
