"""Pools that take too long to embed, or to decode, in one go."""

import shutil
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from al_lightning import Learner
from al_lightning.inputs import folder, images
from al_lightning.inputs.encoders import images as encoders
from al_lightning.learner import embedded
from tests.projects import CLASSES, colour_of, square, squares

NAMES = [f"{'abc'[number // 100]}/{number:03}.png" for number in range(300)]


@pytest.fixture
def opened(monkeypatch):
    """The files that have gone to the encoder. It takes 20 in a step."""
    seen, load = [], encoders.ImageEncoder.load
    monkeypatch.setattr(encoders, "_STEP", 20)
    monkeypatch.setattr(encoders.ImageEncoder, "load", lambda e, p: seen.append(p) or load(e, p))
    squares(NAMES)
    return seen


def learner(said=None, **options):
    say = said.append if said is not None else None
    options |= {"project": "project", "encoder": "encoder.pt", "size": 8, "say": say}
    return Learner("images", CLASSES, **options)


def test_a_random_part_grows_with_each_request_and_predict_finishes_it(opened):
    said, asked = [], []
    for _ in range(3):
        before = len(opened)
        hurried = learner(said, embed_for=1e-9, validation=0.2)
        asked += hurried.ask(5)
        hurried.teach({name: colour_of(name) for name in asked})
        hurried.write_request()
        hurried.write_report()
        assert before + 5 <= len(opened) <= before + 20
        assert f"Working on a random {len(opened)} of the 300 samples" in said[-1]
    assert {path.parent.name for path in opened} == {"a", "b", "c"}
    assert (len(set(asked)), len(hurried.labels().validation)) == (15, 3)
    assert [name for name, _ in hurried.predict()] == [*map(colour_of, NAMES)]
    assert len(opened) == len(set(opened)) == 300


def test_a_request_is_filled_however_short_the_time(opened):
    assert len(learner(embed_for=1e-9).ask(70)) == 70
    assert len(opened) == 80


def test_labels_outside_the_part_are_trained_on(opened):
    hurried = learner(embed_for=1e-9)
    hurried.teach({name: colour_of(name) for name in NAMES[:3]})
    assert hurried.predict([f"images/{NAMES[n]}" for n in (3, 4, 5)])[2][0] == "blue"
    assert len(opened) < 30


def test_past_the_most_rows_all_are_still_predicted_and_can_be_asked_for(opened, monkeypatch):
    monkeypatch.setattr(embedded, "MOST_ROWS", 40)
    capped = learner(said := [])
    capped.teach({name: colour_of(name) for name in capped.ask(9)})
    assert 25 < (size := len(opened)) < 55
    capped.ask(3)
    assert len(opened) == size
    assert f"random {size} of the 300 samples, which is enough" in said[-1]
    assert [name for name, _ in capped.predict()] == [*map(colour_of, NAMES)]
    assert len(capped.ask(500)) == 288


@pytest.fixture
def decoded(monkeypatch):
    """The files that have been decoded in full. Every file counts as large."""
    seen, key = [], images.image_file_key
    monkeypatch.setattr(folder, "_LARGE_FILE", 0)
    monkeypatch.setattr(images, "image_file_key", lambda path: seen.append(path) or key(path))
    return seen


def test_large_files_are_decoded_in_full_only_when_they_matter(opened, decoded):
    Path("images/broken.png").write_bytes(b"no image")
    large = learner(said := [], validation=0.25)
    for _ in range(2):
        large.teach({name: colour_of(name) for name in large.ask(12)})
    assert (len(large.predict()), large.ids) == (300, NAMES)
    assert len(decoded) < 90
    assert any("broken.png" in line for line in said)
    assert large.ledger.predictions().keys() == {9, 18}
    assert "there are 6" in large.write_report().read_text()


def test_large_copies_with_other_metadata_are_still_bought_once(decoded):
    squares(NAMES[:10])
    (note := PngImagePlugin.PngInfo()).add_text("by", "a camera")
    for name in NAMES[:10]:
        Image.open(f"images/{name}").save(f"images/{name}.copy.png", pnginfo=note)
    asked = learner(validation=0.5).ask(20)
    assert sorted(name.removesuffix(".copy.png") for name in asked) == NAMES[:10]


def test_a_lost_file_does_not_have_the_whole_pool_read(opened, decoded, monkeypatch):
    monkeypatch.setattr(folder, "_SEARCH_SECONDS", 0)
    monkeypatch.setattr(folder, "_SEARCHED_AT_ONCE", 8)
    learner().teach({name: colour_of(name) for name in NAMES[:6]})
    Path("images", NAMES[0]).unlink()
    Path("images", NAMES[1]).rename("images/z.png")
    shutil.move(Path("images", NAMES[2]), "images/c")
    assert set(learner().labels()) == {"z.png", "c/002.png", *NAMES[3:6]}
    assert len(set(decoded)) < 60


def test_held_out_folders_stay_out_of_a_project_unless_it_has_used_them():
    squares(
        [
            f"{split}/{truth}/{n}.png"
            for split in ("train", "val")
            for n, truth in enumerate(CLASSES)
        ]
    )
    assert len(learner(said := []).ask(9)) == 3
    assert any("kept out of the pool, with 3 images" in line for line in said)
    for number in range(3):
        square(f"old/val/{number}.png", number, number)
    older = Learner("old", ["val", "b"], project="older")
    older.teach({"val/0.png": "b"})
    square("old/train/0.png", 0, 9)
    older.ledger.rename_class("val", "a")
    assert Learner("old", project="older").labels() == {"val/0.png": "b"}
