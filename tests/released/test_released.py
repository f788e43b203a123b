"""Files that an earlier release wrote open whole, and nothing in them is bought again.

`write.py` tells how each case came about.
"""

import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, PngImagePlugin
from torch.utils.data import TensorDataset

from al_lightning.datamodules import PoolDataModule
from al_lightning.labels import Ledger
from al_lightning.project import load_classifier
from tests.released import programs
from tests.released.programs import (
    BUDGETS,
    EPOCHS,
    LEDGER,
    NAMES,
    PROJECT,
    colour_of,
    command,
    requested,
    sheet,
)

ORACLE_RUNS = {
    "finished": programs.named,
    "unnamed": programs.unnamed,
    "regression": programs.regression,
}
FINISHED_RUNS = ORACLE_RUNS | {"people_on_points": programs.people_on_points}
CASES = ["command_line", *FINISHED_RUNS, "cut_short", "people_on_images"]
COLUMNS = ["sample_id", "label", "use", "round", "source"]
IMAGES = Path("images")

pytestmark = pytest.mark.filterwarnings("ignore:The dirpath has changed")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("bcfead4.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def unpack(stored):
    """Puts a case into the working folder, and returns what the release reported of it."""

    def unpack(case):
        shutil.copytree(stored / case, Path.cwd(), dirs_exist_ok=True)
        if case == "command_line":
            point_to_encoder(str(Path("encoder.pt").resolve()))
        return json.loads(Path("reported.json").read_text())

    return unpack


def point_to_encoder(path):
    """The release notes the encoder's absolute path, and on a user's machine it is still there."""
    with closing(sqlite3.connect(LEDGER)) as db, db:
        db.execute("UPDATE settings SET value = ? WHERE name = 'encoder'", [json.dumps(path)])
    torch.save(torch.load(PROJECT / "model.pt") | {"encoder": path}, PROJECT / "model.pt")


def plain(label):
    return label.tolist() if isinstance(label, np.ndarray) else label


def to_the_second(time):
    return datetime.fromisoformat(time).replace(microsecond=0)


def labels():
    return {sample: plain(label) for sample, label in Ledger(LEDGER).labels().items()}


def exported():
    return programs.rows_of(command("export"))


def present(rows):
    """The label and the use of each sample that is still there."""
    return {row["sample_id"]: (row["label"], row["use"]) for row in rows if row["use"] != "missing"}


def asked_before(reported):
    return {sample for request in reported["requests"] for sample in request["samples"]}


def format_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def assert_whole(reported, project=PROJECT):
    ledger = Ledger(project / LEDGER.name)
    assert [
        (entry.sample, plain(entry.label), entry.cycle, entry.source, to_the_second(entry.time))
        for entry in ledger.entries()
        if entry.kind != "skip"
    ] == [
        (each["sample"], each["label"], each["cycle"], each["source"], to_the_second(each["time"]))
        for each in reported["entries"]
    ]
    assert [
        (cycle, request.samples, set(request.validation))
        for cycle, request in ledger.requests().items()
    ] == [(r["cycle"], r["samples"], set(r["validation"])) for r in reported["requests"]]
    assert [list(each) for each in ledger.rejected()] == reported["rejected"]
    assert ledger.classes() == reported["classes"]

    rows = programs.rows_of(command("export", project=project))
    assert list(rows[0])[:5] == COLUMNS
    now, before = (
        [(*map(row.get, COLUMNS), to_the_second(row["time"])) for row in each]
        for each in (rows, reported["export"])
    )
    assert now == before
    status = command("status", project=project)
    for state in ("pending", "skipped"):
        assert re.search(rf"\b{len(reported[state])} {state}", status)


# Opening.


@pytest.mark.parametrize("case", CASES)
def test_everything_is_there(unpack, case):
    reported = unpack(case)
    assert format_of(LEDGER) == 1
    assert_whole(reported)


@pytest.mark.parametrize("case", ["command_line", "people_on_points", "people_on_images"])
def test_skips_are_entries(unpack, case):
    reported = unpack(case)
    skips = [entry.sample for entry in Ledger(LEDGER).entries() if entry.kind == "skip"]
    assert sorted(skips) == reported["skipped"]


@pytest.mark.parametrize("case", CASES[1:])
def test_a_run_has_the_same_labels(unpack, case):
    reported = unpack(case)
    assert labels() == dict(reported["labels"])


def test_a_project_has_its_labels_under_present_names(unpack):
    reported = unpack("command_line")
    expected = {reported["renamed"].get(name, name): label for name, label in reported["labels"]}
    del expected[reported["replaced"]], expected[reported["removed"]]
    found, copied = labels(), expected[reported["copied"]]
    assert found.pop("copy.png", copied) == copied
    assert found == expected


def test_array_labels_keep_their_type(unpack):
    unpack("regression")
    for sample, label in Ledger(LEDGER).labels().items():
        np.testing.assert_array_equal(label, programs.VALUES[sample], strict=True)


def test_labels_carry_over_to_a_new_experiment(unpack):
    reported = unpack("finished")
    points = TensorDataset(torch.from_numpy(programs.POINTS))
    data = PoolDataModule(points, classes=programs.CLASSES, labeled=Ledger(LEDGER).labels())
    validation = {sample for request in reported["requests"] for sample in request["validation"]}
    assert data.pool.validation.keys() == validation
    assert data.pool.labels.keys() == dict(reported["labels"]).keys() - validation


# Scripts, run again.


@pytest.mark.parametrize("case", FINISHED_RUNS)
def test_a_finished_run_stays_as_it_is(unpack, case):
    reported = unpack(case)
    for _ in range(2):
        run = FINISHED_RUNS[case]()
        assert (run.model.steps, run.loop.waiting) == (0, False)
        assert case not in ORACLE_RUNS or run.asked == []
        assert run.loop.history == reported["history"]
        assert run.weights == reported["weights"]
    assert_whole(reported)


@pytest.mark.parametrize("case", ORACLE_RUNS)
def test_a_longer_budget_buys_only_the_new_labels(unpack, case):
    reported = unpack(case)
    before = dict(reported["labels"])
    run = ORACLE_RUNS[case]([*BUDGETS, BUDGETS[-1] + 8])
    assert len(run.asked) == len(set(run.asked) - before.keys()) == 8
    assert (run.loop.history[:-1], run.model.steps) == (reported["history"], EPOCHS)
    assert labels().items() >= before.items() and len(labels()) == len(before) + 8


@pytest.mark.parametrize("case", ORACLE_RUNS)
def test_without_its_checkpoint_a_run_trains_again_on_the_same_labels(unpack, case):
    reported = unpack(case)
    Path(f"{LEDGER}.ckpt").unlink()
    run = ORACLE_RUNS[case]()
    assert (run.asked, run.model.steps) == ([], len(BUDGETS) * EPOCHS)
    assert [(each["labels"], each["picks"]) for each in run.loop.history] == [
        (each["labels"], each["picks"]) for each in reported["history"]
    ]
    assert_whole(reported)


def test_a_users_checkpoint_from_the_middle_leads_to_the_same_end(unpack):
    reported = unpack("finished")
    Path(f"{LEDGER}.ckpt").unlink()
    run = programs.named(ckpt_path="middle.ckpt")
    assert (run.asked, run.model.steps) == ([], 2 * EPOCHS - 1)
    assert run.loop.history[0] == reported["history"][0]
    torch.testing.assert_close(run.weights, reported["weights"], rtol=1e-4, atol=1e-5)
    assert_whole(reported)


def test_a_new_correction_has_the_last_cycle_trained_once_more(unpack):
    sample = unpack("finished")["requests"][-1]["samples"][0]
    Ledger(LEDGER).record({sample: NAMES[sample - 1]}, 2, "review")
    runs = [programs.named(), programs.named()]
    assert [(run.asked, run.model.steps) for run in runs] == [([], EPOCHS), ([], 0)]
    assert labels()[sample] == NAMES[sample - 1]


def test_a_run_that_was_cut_short_asks_only_for_what_it_lacks(unpack):
    reported = unpack("cut_short")
    run = programs.named()
    lacking, new = run.asked[:-8], set(run.asked[-8:])
    assert lacking == reported["pending"]
    assert len(new - asked_before(reported) - programs.GIVEN.keys()) == 8
    assert (run.loop.history[:1], run.model.steps) == (reported["history"], 2 * EPOCHS)
    assert labels() == {each: NAMES[each] for each in [*dict(reported["labels"]), *run.asked]}
    assert [list(each) for each in Ledger(LEDGER).rejected()] == reported["rejected"]


def test_a_late_answer_to_a_finished_run_is_trained_on(unpack):
    reported = unpack("people_on_points")
    (late,) = reported["pending"]
    sheet(PROJECT / "answers/late.csv", {late: NAMES[late]})
    run = programs.people_on_points()
    assert (run.model.steps, run.loop.history[-1]["labels"]) == (EPOCHS, BUDGETS[-1])
    assert labels() == dict(reported["labels"]) | {late: NAMES[late]}


def test_a_longer_budget_asks_people_only_for_new_labels(unpack):
    reported = unpack("people_on_points")
    assert programs.people_on_points([*BUDGETS, BUDGETS[-1] + 8]).loop.waiting
    assert len(requested()) == len(set(map(int, requested())) - asked_before(reported)) == 8


def test_a_waiting_run_goes_on_when_answers_come(unpack):
    reported = unpack("people_on_images")
    second = requested()
    run = programs.people_on_images()
    assert (run.loop.waiting, run.model.steps, requested()) == (True, 0, second)
    assert (run.loop.history, run.weights) == (reported["history"], reported["weights"])
    assert_whole(reported)

    answers = {name: colour_of(name) for name in second}
    sheet(PROJECT / "request.csv", answers)
    run = programs.people_on_images()
    assert [each["labels"] for each in run.loop.history] == [8, 17]
    assert len(requested()) == len(set(requested()) - asked_before(reported)) == 8
    assert labels() == dict(reported["labels"]) | answers


# Old answers, taken again.

OLD_ANSWERS = [
    ("command_line", "project/answers/"),
    ("command_line", "project/earlier/"),
    ("command_line", "downloads/"),
    ("command_line", "export.json"),
    ("people_on_points", "project/answers/"),
    ("people_on_images", "project/answers/"),
]


def old_answers(reported, place):
    """The file there, which has a label that has been corrected since."""
    (path,) = (Path(each) for each in reported["mistakes"] if each.startswith(place))
    return path


def add_row(path, reported):
    """Saves the file again with an answer for the last pending sample, and returns that."""
    sample = reported["pending"][-1]
    if path.suffix == ".json":
        task = {"data": {"sample_id": sample}, "annotations": [programs.annotation("red")]}
        path.write_text(json.dumps([*json.loads(path.read_text()), task]))
    else:
        row = {"sample_id": sample, "label": "red"}
        programs.save_sheet(path, [*programs.read_sheet(path), row])
    return {str(sample): "red"}


def assert_only_added(answers, reported):
    now, before = (
        {(row["sample_id"], row["label"]) for row in rows}
        for rows in (exported(), reported["export"])
    )
    assert now == before | answers.items()
    entries = [entry for entry in Ledger(LEDGER).entries() if entry.kind != "skip"]
    assert len(entries) == len(reported["entries"]) + len(answers)


@pytest.mark.parametrize(("case", "place"), OLD_ANSWERS)
def test_old_answers_imported_again_change_nothing(unpack, case, place):
    reported = unpack(case)
    command("import", old_answers(reported, place))
    assert_whole(reported)


@pytest.mark.parametrize(("case", "place"), OLD_ANSWERS)
def test_old_answers_with_a_row_more_do_not_undo_a_correction(unpack, case, place):
    reported = unpack(case)
    added = add_row(path := old_answers(reported, place), reported)
    command("import", path)
    assert_only_added(added, reported)


@pytest.mark.parametrize("case", ["people_on_points", "people_on_images"])
def test_nor_do_they_when_a_script_collects_them(unpack, case):
    reported = unpack(case)
    added = add_row(old_answers(reported, "project/answers/"), reported)
    getattr(programs, case)()
    assert_only_added(added, reported)


# The command line.


def test_the_saved_model_predicts_as_before(unpack):
    names, expected = zip(*unpack("command_line")["predictions"].items(), strict=True)
    found = load_classifier(PROJECT).predict(IMAGES / name for name in names)
    assert [list(each) for each in found] == [
        [name, pytest.approx(confidence, abs=1e-3)] for name, confidence in expected
    ]


def test_an_unanswered_request_stays(unpack):
    reported = unpack("command_line")
    before = requested()
    command("next")
    assert requested() == before
    assert_whole(reported)


def never_requested(reported):
    """The images that are left to ask for. One has taken the name of a labeled one."""
    asked = {reported["renamed"].get(name, name) for name in asked_before(reported)}
    return reported["predictions"].keys() - asked - {"copy.png"} | {reported["replaced"]}


def test_next_requests_nothing_twice(unpack):
    reported = unpack("command_line")
    added = add_row(old_answers(reported, "project/answers/"), reported)
    command("next", "--count", 40)
    assert sorted(requested()) == sorted(never_requested(reported))
    assert_only_added(added, reported)


def test_an_old_sheet_does_not_label_the_image_that_took_a_name(unpack):
    reported = unpack("command_line")
    command("next", "--more", "--count", 40)
    assert reported["replaced"] in requested()
    command("import", old_answers(reported, "project/answers/"))
    assert present(exported()) == present(reported["export"])


def test_renamed_files_keep_their_labels(unpack):
    reported = unpack("command_line")
    (IMAGES / "copy.png").unlink()
    for path in list(IMAGES.rglob("*.png")):
        path.rename(path.with_suffix(".new.png"))

    def new(name):
        return name.replace(".png", ".new.png")

    command("next", "--more", "--count", 40)
    assert present(exported()) == {new(k): v for k, v in present(reported["export"]).items()}
    assert sorted(requested()) == sorted(map(new, never_requested(reported)))


def test_after_one_round_files_with_new_metadata_keep_their_labels(unpack):
    reported = unpack("command_line")
    command("next")
    (notes := PngImagePlugin.PngInfo()).add_text("Comment", "catalogued")
    for path in list(IMAGES.rglob("*.png")):
        with Image.open(path) as image:
            pixels = image.copy()
        pixels.save(path, pnginfo=notes)
    command("next", "--more", "--count", 40)
    assert present(exported()) == present(reported["export"])
    assert sorted(requested()) == sorted(never_requested(reported))


# The change of format.

# Opens each ledger in a fork that dies just before its n-th statement, or never if n is 0.
OPEN_AND_DIE = """
import json, os, signal, sqlite3, sys

from al_lightning.labels import Ledger

connect, statements = sqlite3.connect, 0


def count(_):
    global statements
    statements += 1
    if statements == fatal:
        os.kill(os.getpid(), signal.SIGKILL)


def traced(*arguments, **options):
    db = connect(*arguments, **options)
    db.execute("PRAGMA cache_size = 1")  # pages reach the file before the commit, as in a big one
    db.set_trace_callback(count)
    return db


sqlite3.connect = traced
for path, fatal in json.loads(sys.argv[1]).items():
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    else:
        Ledger(path)
        print(statements, flush=True)
        os._exit(0)
"""


def open_and_die(points):
    """Each exit code, after the number of statements if the process lived."""
    ledgers = {str(project / LEDGER.name): point for project, point in points.items()}
    for project in points:
        shutil.copytree(PROJECT, project)
    arguments = [sys.executable, "-c", OPEN_AND_DIE, json.dumps(ledgers)]
    return [*map(int, subprocess.check_output(arguments, timeout=120).split())]


@pytest.mark.parametrize("case", CASES)
def test_a_ledger_is_migrated_once(unpack, case):
    unpack(case)
    Ledger(LEDGER)
    assert format_of(LEDGER) == 2
    migrated = LEDGER.read_bytes()
    Ledger(LEDGER)
    assert LEDGER.read_bytes() == migrated


@pytest.mark.parametrize("case", ["command_line", "cut_short", "people_on_images"])
def test_a_migration_can_be_killed_anywhere(unpack, case):
    reported = unpack(case)
    total, code = open_and_die({(unbroken := Path("unbroken")): 0})
    assert (code, format_of(unbroken / LEDGER.name)) == (0, 2)
    entries = [each._replace(request=None) for each in Ledger(unbroken / LEDGER.name).entries()]

    spread = np.linspace(1, total, 20).astype(int).tolist()
    points = {Path(f"killed-{n}"): n for n in {*spread, *range(max(total - 5, 1), total)}}
    assert open_and_die(points) == [-signal.SIGKILL] * len(points)
    for project in points:
        assert_whole(reported, project)
        found = Ledger(project / LEDGER.name).entries()
        assert [each._replace(request=None) for each in found] == entries
        with closing(sqlite3.connect(project / LEDGER.name)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert format_of(project / LEDGER.name) == 2
