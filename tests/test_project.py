"""From a folder to predictions, on the command line."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from PIL import Image

from al_lightning.inputs.encoders import ImageEncoder
from al_lightning.labels import Changes, Ledger
from al_lightning.labels.round import Round
from al_lightning.labels.validation import Point, verdict
from al_lightning.project import load_classifier
from al_lightning.recipes.geometry import Outline
from al_lightning.report.suspects import likely_wrong
from tests.processes import in_process
from tests.projects import (
    START,
    answer,
    cli,
    colour_of,
    exported,
    requested,
    rows_of,
    sheet,
    square,
    squares,
)

NAMES = [f"{number:03}.png" for number in range(60)]


@pytest.fixture
def started():
    squares(NAMES)
    cli("next", *START, "--count", 6)
    return requested()


def test_the_pools_geometry_is_made_again_only_when_its_images_change(started, monkeypatch):
    made, build = [], Outline.of
    monkeypatch.setattr(Outline, "of", lambda *a, **k: made.append(1) or build(*a, **k))
    answer(started)
    shutil.copytree("project", "twin", ignore=shutil.ignore_patterns("geometry.pt"))
    cli("next")
    assert len(made) == 0
    cli("next", project="twin")
    assert (len(made), requested()) == (1, requested("twin"))
    square("images/new.png", 0, 99)
    cli("next", "--more")
    assert len(made) == 2


def test_three_rounds_to_predictions(started):
    asked = started
    for count in (10, 10):
        answer(requested())
        said = cli("next", "--count", count)
        asked += requested()
    assert "Trained on 14 labels" in said
    suggestions = {
        row["sample_id"]: row["suggestion"]
        for row in rows_of(Path("project/request.csv").read_text())
    }
    assert [guess in ("", colour_of(name)) for name, guess in suggestions.items()] == [True] * 10
    assert list(suggestions.values()).count("") == 2
    answer(requested())
    assert len(set(asked)) == len(exported()) == 26

    for number in range(3):
        square(f"new/deep/{number}.PNG", number, 1000)
    predicted = rows_of(cli("predict", "new"))
    assert [(row["sample_id"], row["prediction"]) for row in predicted] == [
        ("deep/0.PNG", "red"),
        ("deep/1.PNG", "green"),
        ("deep/2.PNG", "blue"),
    ]
    ((name, confidence),) = load_classifier("project").predict(["new/deep/1.PNG"])
    assert (name, confidence) == ("green", pytest.approx(float(predicted[1]["confidence"])))
    assert list(Ledger("project/ledger.sqlite").predictions()) == [6, 14, 22]
    assert "26, with 4 for validation" in cli("status")


def test_pending_images_are_not_requested_twice(started):
    before = Path("project/request.csv").read_bytes()
    assert "no answer yet" in cli("next")
    assert Path("project/request.csv").read_bytes() == before
    answer(started[:4])
    assert "2 images of earlier requests are still pending" in cli("next")
    assert not set(requested()) & set(started)
    assert "2 new labels" in answer(started[4:])


def test_answers_typed_into_the_request_are_taken_and_kept(started):
    sheet({name: colour_of(name) for name in started}, "project/request.csv")
    cli("next")
    assert list(exported()) == started
    assert "red" in next(Path("project/earlier").glob("*.csv")).read_text()


def test_every_label_stays_on_its_image(started, monkeypatch):
    first = started[0]
    second = next(name for name in started if colour_of(name) != colour_of(first))
    removed, replaced, renamed = [name for name in started if name not in (first, second)][:3]
    answer(started)
    root = Path("images").rename("moved")
    for old, new in [(first, "swap"), (second, first), ("swap", second), (renamed, "a b.PNG")]:
        (root / old).rename(root / new)
    (root / removed).unlink()
    square(root / replaced, int(replaced[:3]) + 1, 500)
    square(root / "added.png", 0, 501)
    shutil.copy(root / first, root / "0 copy.png")
    (root / "broken.jpg").write_bytes(b"no image")
    Image.new("1", (9000, 9000)).save(root / "huge.png")
    with pytest.raises(SystemExit):
        cli("next")

    encoded, encode = [], ImageEncoder._encode
    monkeypatch.setattr(
        ImageEncoder, "_encode", lambda self, x: (encoded.append(len(x)), encode(self, x))[1]
    )
    said = cli("next", root, "--count", 100)
    assert sum(encoded) == 2
    assert all(
        words in said
        for words in ("unreadable (2)", "labels: 1 of the files", "2 labeled images are gone")
    )
    present = [row for row in rows_of(cli("export")) if row["use"] != "missing"]
    assert [row["label"] == colour_of(row["sample_id"], root) for row in present] == [True] * 4
    assert len(requested()) == 60 - 4
    answer(requested(), root)
    assert exported()[replaced] == colour_of(replaced, root)
    assert "Every image has been labeled" in cli("next")


def test_the_project_and_its_images_can_move_together(started):
    answer(started)
    Path("elsewhere").mkdir()
    for folder in ("images", "project"):
        Path(folder).rename(Path("elsewhere", folder))
    assert "Trained on 6 labels" in cli("next", project="elsewhere/project")


def test_a_project_can_start_from_labels_and_gain_a_class():
    squares(NAMES)
    cli(
        "import",
        sheet({"000.png": "red", "001.png": "green"}),
        "--images",
        "images",
        "--classes",
        "red,green",
    )
    cli("next", "--encoder", "encoder.pt", "--size", 8, "--count", 5)
    cli("import", sheet({name: colour_of(name) for name in requested()}), "--new-classes", "blue")
    assert all(row["prediction"] == colour_of(row["sample_id"]) for row in rows_of(cli("predict")))
    assert load_classifier("project").classes == ["red", "green", "blue"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status"], "There is no project"),
        (["next"], "There is no project"),
        (["next", "images"], "two or more classes"),
        (["next", "absent", "--classes", "a,b"], "no file or folder absent"),
        (["next", "images", "--classes", "a,A"], "twice"),
        (["next", *START, "--count", 0], "--count"),
        (["next", *START, "--encoder", "absent.pt"], "no encoder file"),
        (["next", *START, "--encoder", "images/000.png"], "Cannot load the encoder"),
        (["next", *START, "--encoder", "resnet18.misspelt"], "no pretrained model"),
    ],
)
def test_mistakes_are_named(arguments, message, capsys):
    squares(NAMES[:3])
    with pytest.raises(SystemExit):
        cli(*arguments)
    assert message in capsys.readouterr().err


def test_a_second_command_is_refused_but_an_import_is_not(started, capsys):
    with FileLock("project/ledger.sqlite.lock"):
        with pytest.raises(SystemExit):
            cli("next")
        answer(started)
    assert "Another command is at work" in capsys.readouterr().err
    assert len(exported()) == 6


def _interrupted(arguments, fault, occurrence):
    """Die, or have the disk fill up, just after the given write to the ledger or a file."""
    writes = []

    def after(original):
        def write(*args, **options):
            result = original(*args, **options)
            writes.append(original)
            if len(writes) == occurrence and fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if len(writes) == occurrence:
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
            return result

        return write

    for owner, name in [(Round, "request"), (Round, "record_model"), (Changes, "note")]:
        setattr(owner, name, after(getattr(owner, name)))
    Path.replace = after(Path.replace)
    try:
        return cli(*arguments)
    except SystemExit:
        return "refused"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_an_interrupted_import_takes_nothing(started, fault):
    answers = sheet({name: colour_of(name) for name in started})
    assert in_process(_interrupted, ["import", answers], fault, 3) in (-signal.SIGKILL, "refused")
    assert exported() == {}
    assert "6 new labels" in cli("import", answers)


@pytest.mark.parametrize(
    ("fault", "occurrence"),
    [("kill", 1), ("kill", 3), ("kill", 9), ("full disk", 1), ("full disk", 5)],
)
def test_an_interrupted_next_goes_on_with_one_request(started, fault, occurrence):
    answer(started)
    assert in_process(_interrupted, ["next"], fault, occurrence) in (-signal.SIGKILL, "refused")
    cli("next")
    requests = Ledger("project/ledger.sqlite").requests()
    assert [request.samples for request in requests.values()] == [started, requested()]
    assert list(exported()) == started


def test_the_quick_commands_do_not_import_torch(started):
    script = """
import sys
from al_lightning.cli import main
for command in (["import", "answers.csv"], ["status"], ["export"]):
    main([*command, "--project", "project"])
sys.exit("torch" in sys.modules)
"""
    sheet({started[0]: "red"})
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("before", "after", "size", "advice"),
    [
        (5, 9, 10, "Too early"),
        (50, 70, 100, "Go on"),
        (80, 82, 100, "Unclear"),
        (900, 900, 1000, "You can stop"),
    ],
)
def test_the_verdict(before, after, size, advice):
    curve = [
        Point(labels, right / size, 0, 1, {key: key < right for key in range(size)})
        for labels, right in [(100, before), (200, after)]
    ]
    assert verdict(curve).startswith(advice)


def test_flipped_labels_are_the_likely_wrong_ones():
    classes = torch.arange(60) % 3
    features = torch.eye(3)[classes] + 0.1 * torch.randn(60, 3)
    classes[[4, 20]] = 0
    assert sorted(likely_wrong(features, classes)) == [(4, 1), (20, 2)]


def test_answers_reach_the_images_that_were_shown_after_a_renumbering(started):
    shown = {name: colour_of(name) for name in started}
    for number, name in reversed(list(enumerate(NAMES, 1))):
        Path("images", name).rename(f"images/{number:03}.png")
    cli("next")
    assert requested() == started
    cli("import", sheet(shown))
    cli("next")
    assert [label == colour_of(name) for name, label in exported().items()] == [True] * 6
    Path("export.csv").write_text(cli("export"))
    assert "0 new labels, 0 corrections, 6 already known" in cli("import", "export.csv")


@pytest.mark.parametrize("kept", [0, 0.5])
def test_every_damaged_file_but_the_ledger_is_made_again(started, kept):
    answer(started)
    before = cli("predict")
    for path in [Path("project/model.pt"), *Path("project/cache").iterdir()]:
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match="model.pt is damaged"):
        load_classifier("project")
    assert cli("predict") == before


def test_status_speaks_only_of_a_model_with_todays_labels():
    squares([f"{number}.png" for number in range(150)])
    cli("next", *START, "--count", 120)
    answer(requested())
    cli("predict")
    assert "Accuracy is 100%" in cli("status")
    rows = rows_of(cli("export"))
    for row in rows:
        if (row["use"], row["label"]) == ("training", "blue"):
            Path("images", row["sample_id"]).unlink()
    assert "labels have changed since" in cli("status")
    cli("predict")
    right = [row["label"] != "blue" for row in rows if row["use"] == "validation"]
    assert f"Accuracy is {sum(right) / len(right):.0%}" in cli("status")
