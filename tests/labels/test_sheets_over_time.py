"""Sheets that are saved again, copied, moved or edited, and names that pass to other images."""

import json
import re
import shutil
from pathlib import Path

import pytest

from al_lightning.learner.default_model import DefaultModel
from tests.labels.interfaces import ledger
from tests.projects import (
    START,
    cli,
    colour_of,
    exported,
    requested,
    rows_of,
    sheet,
    square,
    squares,
)

NAMES = [f"{number}.png" for number in range(8)]


@pytest.fixture(autouse=True)
def _project(_isolated):
    squares(NAMES)
    cli("next", *START, "--count", 4, "--validation", 0)
    shutil.copy("project/request.csv", "blank.csv")


def filled(name, *labels):
    """A copy of the request's sheet with its first rows answered."""
    rows = [*rows_of(Path("blank.csv").read_text())]
    for row, label in zip(rows, labels, strict=False):
        row["label"] = label
    Path(name).write_text(
        "\n".join(",".join(each) for each in [rows[0], *(r.values() for r in rows)])
    )
    return name


def first():
    return rows_of(Path("blank.csv").read_text())[0]["sample_id"]


def refusal(capsys, *arguments):
    before = ledger().entries()
    with pytest.raises(SystemExit):
        cli("import", *arguments)
    assert ledger().entries() == before
    return capsys.readouterr().err


def test_a_requests_sheet_under_any_name_does_not_undo_a_correction():
    cli("import", filled("a.csv", "red"))
    cli("import", sheet({first(): "blue"}))
    said = cli("import", filled("a (1).csv", "red", "green"))
    assert f"What this sheet says of '{first()}' is not news" in said
    assert list(exported().values()) == ["blue", "green"]


def test_an_earlier_version_of_a_sheet_does_not_undo_a_later_one():
    for name, label in [("a.csv", "red"), ("b.csv", "blue"), ("a.csv", "red")]:
        cli("import", filled(name, label))
    Path("a.csv").rename("done.csv")
    cli("import", "done.csv")
    assert exported() == {first(): "blue"}


@pytest.mark.parametrize("write", [filled, lambda name, label: sheet({first(): label}, name)])
def test_a_sheet_can_change_a_label_back(write):
    for label in ("red", "blue", "red", "(skip)", "red"):
        cli("import", write("a.csv", label))
        assert exported().get(first(), "(skip)") == label


def test_a_sheet_with_no_ids_that_next_has_filed_away_is_still_the_same():
    a, b, *_ = requested()
    sheet({a: "red"}, "project/request.csv")
    cli("next")
    cli("import", sheet({a: "blue"}))
    cli("import", sheet({a: "red", b: "red"}, next(Path("project/earlier").glob("*.csv"))))
    assert exported() == {a: "blue", b: "red"}


def test_three_copies_of_a_request_are_three_votes():
    for person, label in [("Ana", "red"), ("Ben", "red"), ("Cy", "blue")]:
        said = cli("import", filled("a.csv", label), "--by", person)
    assert f"Kept '{first()}' as 'red', over 'blue'" in said
    assert rows_of(cli("export"))[0]["people"] == "Ana; Ben"


@pytest.mark.parametrize("place", ["project/request.csv", "project/answers/a.csv"])
def test_a_persons_sheet_does_not_become_the_owners_by_lying_in_the_project(place):
    cli("import", filled("ana.csv", "blue"), "--by", "Ana")
    cli("import", filled(place, "red"), "--by", "Ben")
    filled(place, "red", "green")
    cli("next")
    assert [*ledger().disputes()] == [first()]
    assert [entry.by for entry in ledger().entries()] == ["Ana", "Ben", "Ben"]


def test_an_old_export_undoes_nothing_and_an_edited_one_corrects():
    cli("import", filled("a.csv", "red", "red"), "--by", "Ana")
    export = cli("export")
    Path("old.csv").write_text(export)
    cli("import", sheet({first(): "blue"}))
    cli("import", "old.csv")
    assert list(exported().values()) == ["blue", "red"]
    for label in ("green", "red"):
        Path("old.csv").write_text(export.replace(",red,", f",{label},"))
        cli("import", "old.csv")
        assert list(exported().values()) == [label, label]


def label_studio(*annotations, options=()):
    listed = [
        {
            "completed_by": who,
            "updated_at": f"{year}-01-01T10:00:00Z",
            "result": [{"type": "choices", "value": {"choices": [label]}}],
        }
        for who, year, label in annotations
    ]
    Path("export.json").write_text(
        json.dumps([{"data": {"sample_id": "0.png"}, "annotations": listed}])
    )
    cli("import", "export.json", *options)
    return exported().get("0.png")


def test_label_studios_annotators_and_times_decide_whatever_the_order_of_imports():
    assert label_studio((1, 2021, "blue"), (2, 2021, "red")) is None
    assert label_studio((1, 2022, "red"), (2, 2021, "red")) == "red"
    assert label_studio((1, 2020, "green"), (1, 2021, "blue")) == "red"
    assert {entry.by for entry in ledger().entries()} == {"annotator 1", "annotator 2"}


def test_a_clock_that_runs_ahead_does_not_block_corrections():
    label_studio((1, 2999, "blue"))
    cli("import", sheet({"0.png": "red"}))
    assert label_studio((1, 2999, "blue")) == "red"


def test_a_row_whose_name_and_key_disagree_is_refused(capsys):
    text = Path(filled("a.csv", "red")).read_text()
    Path("a.csv").write_text(text.replace(first(), requested()[1], 1))
    assert "Sort whole rows" in refusal(capsys, "a.csv")


def test_a_sheet_of_another_project_goes_by_content(capsys):
    square(f"other/{first()}", 0, 99)
    start = ("--images", "other", "--classes", "red,blue")
    with pytest.raises(SystemExit):
        cli("import", filled("a.csv", "red"), *start, project="second")
    assert "is not in the pool" in capsys.readouterr().err
    shutil.copy(Path("images", first()), "other/same.png")
    cli("import", "a.csv", project="second")
    assert rows_of(cli("export", project="second"))[0]["sample_id"] == "same.png"


@pytest.fixture
def reused():
    """All eight are labeled and filed away, and eight new images have taken their names."""
    labels = {name: colour_of(name) for name in NAMES}
    sheet(labels, "project/answers/old.csv")
    cli("next")
    Path("images/old").mkdir()
    for number, name in enumerate(NAMES):
        Path("images", name).rename(Path("images/old", name))
        square(Path("images", name), number + 1, 100 + number)
    cli("next", "--count", 8)
    assert requested() == NAMES
    return labels


def test_an_old_file_labels_no_new_image_however_it_comes_back(reused):
    sheet(dict(reversed(reused.items())), "project/answers/old.csv")
    cli("next")
    assert "Left out as old answers" in cli("import", sheet(reused, "copy.csv"))
    assert exported() == {f"old/{name}": label for name, label in reused.items()}


def test_a_file_that_could_be_old_or_new_is_refused_until_told(reused, capsys):
    mixed = sheet(reused | {"0.png": "blue"})
    assert "could mean either" in refusal(capsys, mixed)
    cli("import", mixed, "--current-names")
    assert (exported()["0.png"], exported()["old/0.png"]) == ("blue", "red")


def test_new_answers_reach_the_new_images(reused):
    cli("import", sheet({name: colour_of(name) for name in NAMES}))
    assert [label == colour_of(name) for name, label in exported().items()] == [True] * 16


def test_class_folders_import_in_place_or_as_copies():
    for name in NAMES[:3]:
        Path("sorted", colour_of(name)).mkdir(parents=True)
        shutil.copy(Path("images", name), Path("sorted", colour_of(name), f"copy of {name}"))
    square("sorted/unsure.png", 0, 99)
    Path("sorted/red/broken.png").write_text("no image")
    assert "'unsure.png'" in cli("import", "sorted")
    assert exported() == {"0.png": "red", "1.png": "green", "2.png": "blue"}

    Path("images/Red").mkdir()
    Path("images/1.png").rename("images/Red/1.png")
    assert "Corrected" in cli("import", "images")
    assert exported() == {"0.png": "red", "Red/1.png": "red", "2.png": "blue"}


def test_the_disputes_sheet_can_be_filled_in():
    cli("import", filled("a.csv", "red"), "--by", "=Ana")
    cli("import", filled("a.csv", "blue"), "--by", "Ben")
    assert "1 in dispute" in cli("status")
    listed = cli("disputes")
    assert ",'=Ana: red; Ben: blue," in listed
    Path("disputes.csv").write_text(listed.replace("blue,,", "blue,green,"))
    Path("images", first()).rename("images/moved.png")
    square(Path("images", first()), 0, 99)
    cli("import", "disputes.csv")
    assert (exported(), ledger().disputes()) == ({"moved.png": "green"}, {})
    assert [row["sample_id"] for row in rows_of(cli("pending"))] == requested()[1:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rename", "red", "GREEN"], "Merge the two"),
        (["rename", "rde", "warm"], "did you mean 'red'"),
        (["rename", "red"], "classes rename OLD NEW"),
        (["merge", "red", "red"], "one class already"),
        (["retire", "red", "green"], "two or more classes"),
        (["add", "Red"], "has, or once had"),
        (["add", "(skip)"], "cannot be a class"),
    ],
)
def test_a_bad_change_of_classes_changes_nothing(arguments, message, capsys):
    with pytest.raises(SystemExit):
        cli("classes", *arguments)
    assert message in capsys.readouterr().err
    assert ledger().classes() == ["red", "green", "blue"]


def edited_export(name, label, fresh=True):
    text = cli("export") if fresh else Path("labels.csv").read_text()
    Path(name).write_text(re.sub(rf"(?m)^({first()}),\w+", rf"\1,{label}", text))
    cli("import", name)
    return exported()[first()]


def test_an_edit_to_an_export_counts_once_under_any_name():
    cli("import", filled("a.csv", "red"))
    for _ in range(2):
        assert edited_export("labels.csv", "green") == "green"
        cli("settle", first(), "blue")
    assert edited_export("final.csv", "green", fresh=False) == "blue"
    Path("labels.csv").write_text(cli("export"))
    cli("import", sheet({first(): "red"}))
    assert edited_export("labels.csv", "blue", fresh=False) == "red"


def test_times_that_a_spreadsheet_has_rewritten_make_no_news():
    for time in ("2025-01-13 10:00:00", "1/13/2025 10:00"):
        Path("a.csv").write_text(f"sample_id,label,labeled_at\n0.png,red,{time}")
        cli("import", "a.csv")
        assert exported() == {"0.png": "red" if "-" in time else "blue"}
        cli("settle", "0.png", "blue", "--by", "Cy")


def test_a_sheet_is_the_same_when_its_whole_folder_has_moved(monkeypatch):
    cli("import", sheet({"0.png": "red"}, "a.csv"))
    cli("import", sheet({"0.png": "blue"}, "b.csv"))
    monkeypatch.chdir(shutil.copytree(Path.cwd(), f"{Path.cwd()} moved"))
    cli("import", sheet({"0.png": "red", "1.png": "red"}, "a.csv"))
    assert exported() == {"0.png": "blue", "1.png": "red"}


def test_by_tells_apart_colleagues_who_are_both_user_one():
    for person, label in [("Ana", "red"), ("Ben", "blue")]:
        label_studio((1, 2021, label), options=("--by", person))
    assert ledger().disputes() == {"0.png": {"Ana": "red", "Ben": "blue"}}


def test_a_forgotten_name_can_be_given_afterwards():
    cli("import", filled("ana.csv", "red"), "--by", "Ana")
    cli("import", filled("ben.csv", "blue"))
    cli("import", "ben.csv", "--by", "Ben")
    assert ledger().disputes() == {first(): {"Ana": "red", "Ben": "blue"}}


def test_answers_that_were_taken_with_no_name_become_their_annotators():
    assert label_studio((None, 2021, "red")) == "red"
    assert label_studio((1, 2022, "blue")) == "blue"


def test_the_owner_can_side_with_a_colleague_in_the_requests_own_sheet():
    for person, label in [("Ana", "red"), ("Ben", "blue")]:
        cli("import", filled(f"{person}.csv", label), "--by", person)
    filled("project/request.csv", "red")
    cli("next")
    assert exported() == {first(): "red"}


def test_a_sheet_that_is_saved_while_the_model_trains_is_taken(monkeypatch):
    def picker(*arguments):
        filled("project/request.csv", "red")
        return original(*arguments)

    original = DefaultModel.picker
    monkeypatch.setattr(DefaultModel, "picker", picker)
    Path("project/answers/desktop.ini").write_text("[.ShellClassInfo]")
    Path("project/request.csv").write_text("")
    cli("next", "--more")
    assert exported() == {first(): "red"}


def test_votes_for_a_retired_class_do_not_block_another_label():
    for person in ("Ana", "Ben"):
        cli("import", filled("a.csv", "blue"), "--by", person)
    cli("classes", "retire", "blue")
    cli("import", filled("a.csv", "green"), "--by", "Cy")
    assert [(row["label"], row["people"]) for row in rows_of(cli("export"))] == [("green", "Cy")]


def test_a_short_id_fits_an_image_that_has_moved_to_another_subfolder():
    for old, new in [("0.png", "inbox/0.png"), ("inbox/0.png", "done/0.png")]:
        Path("images", new).parent.mkdir()
        Path("images", old).rename(Path("images", new))
        cli("import", sheet({"0": "red"}, f"{new[:4]}.csv"))
    assert exported() == {"done/0.png": "red"}


def test_a_first_import_that_is_refused_leaves_no_mistake_behind():
    square("wrong/other.png", 0, 99)
    answers = sheet({"0.png": "4.0"})
    with pytest.raises(SystemExit):
        cli("import", answers, "--images", "wrong", "--classes", "3,44", project="new")
    cli("import", answers, "--images", "images", "--classes", "3,4", project="new")
    assert "Classes:  3 0, 4 1\n" in cli("status", project="new")
