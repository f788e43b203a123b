"""What a label is, through `Learner`, the command line and `Acquisition` alike."""

import shutil
from itertools import permutations
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from tests.labels.interfaces import INTERFACES, ledger
from tests.projects import cli, colour_of, sheet, square, squares

NAMES = [f"{number:02}.png" for number in range(40)]
OTHER = {"red": "green", "green": "blue", "blue": "red"}


@pytest.fixture(autouse=True)
def _folder(_isolated):
    squares(NAMES)


@pytest.fixture(params=INTERFACES)
def way(request):
    return request.param()


def truth(names):
    return {name: colour_of(name) for name in names}


def answered(way, count=6, by=None):
    labels = truth(way.ask(count))
    way.answer(labels, by)
    return labels


def test_answers_stand_and_are_trained_on(way):
    labels = answered(way) | answered(way)
    assert len(labels) == 12
    assert way.labels() == way.trained_on() == labels


def test_an_answer_says_who_when_and_to_which_request(way):
    answered(way, 3, by="Ana")
    request = ledger().requests()[0]
    assert {(e.by, e.request, e.time[:2]) for e in ledger().entries()} == {
        ("Ana", request.id, "20")
    }


def test_pending_and_skipped_samples_are_not_asked_for_again(way):
    first = way.ask(10)
    way.answer(truth(first[:3]) | {first[3]: "(skip)"})
    second = way.ask(28)
    assert (len(second), set(first) & set(second)) == (28, set())
    assert len(way.labels()) == 3


def test_labels_follow_renames_formats_and_metadata(way):
    a, b, c, d, *_ = labels = answered(way)
    root = Path("images")
    for old, new in [(a, "swap"), (b, a), ("swap", b)]:
        (root / old).rename(root / new)
    Image.open(root / c).save(root / "as.bmp")
    (root / c).unlink()
    (notes := PngImagePlugin.PngInfo()).add_text("Rating", "5")
    Image.open(root / d).copy().save(root / d, pnginfo=notes, optimize=True)
    expected = truth({*labels, "as.bmp"} - {c})
    assert way.labels() == way.trained_on() == expected
    assert not set(way.ask(34)) & expected.keys()


def test_a_name_with_other_content_is_another_sample(way):
    replaced, *others = answered(way)
    shutil.copy(Path("images", replaced), "kept.png")
    square(Path("images", replaced), int(replaced[:2]) + 1, 999)
    assert way.labels() == way.trained_on() == truth(others)
    assert replaced in way.ask(35)
    shutil.copy("kept.png", "images/back.png")
    cli("next", "--encoder", "encoder.pt", "--size", 8)
    assert way.labels() == truth([*others, "back.png"])


def test_an_answer_finds_its_image_after_a_renumbering(way):
    shown = truth(way.ask(6))
    for number in reversed(range(40)):
        Path("images", NAMES[number]).rename(f"images/{number + 1:02}.png")
    way.answer(shown)
    assert way.labels() == truth(f"{int(name[:2]) + 1:02}.png" for name in shown)


@pytest.mark.parametrize("kind", INTERFACES)
def test_copies_are_asked_for_once_and_validation_is_never_trained_on(kind):
    for name in NAMES:
        shutil.copy(Path("images", name), f"images/{name[:2]} (1).png")
    way = kind(validation=0.25)
    labels = answered(way, 16) | answered(way, 16)
    assert len({name[:2] for name in labels}) == 32
    validation = {name for each in ledger().requests().values() for name in each.validation}
    assert len(validation) == 8
    assert way.trained_on() == truth(labels.keys() - validation)


def test_all_draw_the_same_validation_samples():
    drawn = []
    for kind in INTERFACES:
        shutil.rmtree("project", ignore_errors=True)
        kind(validation=0.3).ask(20)
        drawn.append(sorted(ledger().requests()[0].validation))
    assert len(drawn[0]) == 6
    assert drawn == [drawn[0]] * 3


def test_a_person_corrects_changes_back_and_withdraws(way):
    name, *_ = labels = answered(way, by="Ana")
    right, wrong = labels[name], OTHER[labels[name]]
    assert f"Corrected '{name}': '{right}' is now '{wrong}'" in way.answer({name: wrong}, "ana")
    assert way.trained_on()[name] == wrong
    way.answer({name: right}, "Ana")
    assert way.labels() == labels
    assert f"Withdrew the label '{right}' of '{name}'" in way.answer({name: "(skip)"}, "Ana")
    assert name not in way.trained_on()


def test_a_tie_is_disputed_until_a_majority_or_a_reviewer_ends_it(way):
    first, second, *_ = labels = answered(way, by="Ana")
    said = way.answer({name: OTHER[labels[name]] for name in (first, second)}, "Ben")
    assert all(f"People disagree about '{name}'" in said for name in (first, second))
    assert way.trained_on().keys() == labels.keys() - {first, second}
    assert f"{first},Ana: {labels[first]}; Ben: {OTHER[labels[first]]}," in cli("disputes")

    assert f"Settled '{first}'" in way.answer({first: labels[first]}, "Cy")
    cli("settle", second, labels[second], "--by", "Dee")
    assert f"Kept '{second}'" in way.answer({second: OTHER[labels[second]]}, "Cy")
    assert way.labels() == way.trained_on() == labels


def test_the_owner_corrects_everybody(way):
    name, *_ = labels = answered(way, by="Ana")
    way.answer(labels, "Ben")
    way.answer({name: OTHER[labels[name]]})
    assert way.trained_on()[name] == OTHER[labels[name]]
    ledger().record({name: labels[name]}, 0, "review")
    assert way.trained_on() == labels


def test_a_script_and_its_sheets_outlive_changes_to_the_classes(way):
    asked = way.ask(18)
    way.answer(truth(asked[:9]))
    cli("classes", "rename", "red", "warm")
    cli("classes", "merge", "blue", "green")
    way.answer(truth(asked[9:]))
    merged = {name: {"red": "warm"}.get(colour_of(name), "green") for name in asked}
    assert way.labels() == merged
    assert {n: c.replace("red", "warm") for n, c in way.trained_on().items()} == merged

    cli("classes", "restore", "blue")
    cli("classes", "retire", "warm")
    kept = {name: label for name, label in truth(asked).items() if label != "red"}
    assert way.labels() == way.trained_on() == kept


def test_a_faulty_answer_stops_all_of_its_batch(way):
    first, second = way.ask(2)
    with pytest.raises((ValueError, SystemExit)):
        way.answer({first: "red", second: "rde"})
    assert ledger().entries() == []


def test_answers_left_in_the_folder_are_taken(way):
    labels = truth(way.ask(6))
    sheet(labels, "project/answers/returned.csv")
    way.ask(2)
    assert way.labels() == labels


@pytest.mark.parametrize(("first", "second"), permutations(INTERFACES, 2))
def test_each_goes_on_with_what_another_began(first, second):
    first, second = first(), second()
    labels = answered(first) | answered(second)
    labels |= answered(first)
    assert len(labels) == 18
    assert first.labels() == second.labels() == second.trained_on() == labels
