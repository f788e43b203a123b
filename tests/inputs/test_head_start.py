"""Class names and a source, through `Learner` and the command line."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.sparse import csr_array

from al_lightning import Learner
from al_lightning.core.pool import Pool
from al_lightning.inputs.encoders.zero_shot import Matcher
from al_lightning.learner.names import phrase_of
from al_lightning.project import load_classifier
from tests import toy
from tests.inputs.kinds import THINGS, record, text, truth
from tests.projects import (
    CLASSES,
    START,
    answer,
    cli,
    colour_of,
    requested,
    rows_of,
    square,
    squares,
)

TEXTS, WORDS = [*map(text, range(90))], [THINGS[each][0] for each in CLASSES]
FILES = [f"{number}.png" for number in range(60)]


def right(learner, names):
    return np.mean([guess == names[n % 3] for n, (guess, _) in enumerate(learner.predict())])


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("card_arrival", "card arrival"),
        ("TopUpFailed", "Top Up Failed"),
        ("t-shirt", "t shirt"),
        ("猫", "猫"),
        *((each, "") for each in ("3", "B", "A1", "+", "0-5")),
    ],
)
def test_names_as_phrases(name, phrase):
    assert phrase_of(name) == phrase


def test_names_classify_texts_with_no_label_unless_they_are_turned_off(sentences):
    said = []
    learner = Learner(TEXTS, WORDS, project="project", encoder=sentences, say=said.append)
    assert right(learner, WORDS) > 0.95
    assert "no labels yet" in said[-1]
    assert load_classifier("project").predict([text(100)])[0][0] == WORDS[100 % 3]
    Learner(TEXTS, project="project", names=False)
    with pytest.raises(ValueError, match="no labels"):
        Learner(TEXTS, project="project").predict()


def test_a_description_stands_for_a_name_and_outlasts_it(sentences):
    described = dict(zip("ABC", WORDS, strict=True))
    Learner(TEXTS, [*"ABC"], project="project", encoder=sentences, descriptions=described)
    cli("classes", "rename", "A", "Z")
    assert right(Learner(TEXTS, project="project"), "ZBC") > 0.95
    with pytest.raises(ValueError, match="unknown class 'Q'"):
        Learner(TEXTS, project="project", descriptions={"Q": "anything"})


def test_a_few_labels_overrule_misleading_names(sentences):
    names = [*WORDS[1:], WORDS[0]]
    learner = Learner(TEXTS, names, project="project", encoder=sentences, validation=0)
    assert right(learner, names) < 0.1
    learner.teach({each: names[CLASSES.index(truth(each))] for each in learner.ask(9)})
    assert right(learner, names) > 0.95


@pytest.fixture
def matched(monkeypatch):
    """The calls to a stand-in for the image model, which knows three colours."""

    def images(self, folder, names, seconds):
        calls.append(len(names))
        return {n: torch.eye(3)[CLASSES.index(colour_of(n, folder.folder))] for n in names}

    def phrases(self, prompts):
        calls.append(prompts)
        return torch.tensor([[9.0 * (colour in each) for colour in CLASSES] for each in prompts])

    calls = []
    monkeypatch.setattr(Matcher, "images", images)
    monkeypatch.setattr(Matcher, "phrases", phrases)
    squares(FILES)
    return calls


def test_names_of_images_are_read_once_and_after_the_first_request(matched):
    cli("next", *START, "--names", "--count", 1, "--describe", "red", "red thing.")
    assert matched == []
    assert all(row["prediction"] == colour_of(row["sample_id"]) for row in rows_of(cli("predict")))
    answer(requested())
    square("images/new.png", 0, 99)
    cli("next")
    assert matched == [[f"a photo of a {each}." for each in ("red thing", "green", "blue")], 60]


@pytest.mark.parametrize("options", [[], ["--no-names"], ["--names", "--count", 40]])
def test_the_image_model_is_spared(matched, options):
    """By an encoder of the user's own, by request, and by plenty of labels."""
    cli("next", *START, "--count", 3, *options)
    answer(requested())
    cli("next")
    assert matched == []


def test_without_the_image_model_it_goes_on_unless_that_was_asked_for(monkeypatch):
    timm, said = pytest.importorskip("timm"), []
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **k: create(name, **k))
    monkeypatch.setattr("al_lightning.learner.names.DEFAULT_MATCHER", str(Path("absent").resolve()))
    squares(FILES)
    learner = Learner("images", CLASSES, project="p", encoder="resnet10t", size=32, say=said.append)
    learner.teach({each: colour_of(each) for each in learner.ask(3)})
    assert len(learner.ask(3)) == 3
    assert sum("Class names are not used" in each for each in said) == 1
    with pytest.raises(ValueError, match="Cannot load"):
        Learner("images", project="p", names=True).ask(3)


@pytest.mark.slow
def test_siglip_reads_the_names_of_colours():
    squares(FILES[:9])
    for number, name in enumerate(FILES[:9]):
        Image.new(
            "RGB", (32, 32), tuple((200 + number) * (n == number % 3) for n in range(3))
        ).save(Path("images", name))
    learner = Learner("images", CLASSES, project="project", encoder="encoder.pt", names=True)
    assert right(learner, CLASSES) == 1


def shifted(count=300):
    x, y = toy.blobs(count, seed=1)
    return x + 3 * torch.nn.functional.one_hot(y, toy.WIDTH), y


@pytest.mark.parametrize(
    "form",
    [
        lambda y: y,
        lambda y: [CLASSES[each].upper() for each in y],
        lambda y: np.where(np.arange(len(y)) % 4, y, np.nan),
        lambda y: pytest.importorskip("pandas").Series([None, *y[1:].tolist()], dtype="Int64"),
        lambda y: {row: CLASSES[y[row]] for row in range(0, len(y), 2)},
    ],
)
def test_a_source_starts_an_array_and_the_project_keeps_it(form):
    x, y = shifted(500)
    Learner(x[:200], CLASSES, project="project", source=(x[200:] + 1, form(y[200:])))
    learner = Learner(x[:200], project="project")
    assert (
        np.mean([g == CLASSES[n] for (g, _), n in zip(learner.predict(), y[:200], strict=True)])
        > 0.9
    )
    assert learner.labels() == {}
    cli("classes", "merge", "red", "green")
    assert {guess for guess, _ in learner.predict()} == {"green", "blue"}
    with pytest.raises(ValueError, match="no labels"):
        Learner(x[:200], project="project", source=False).predict()


def test_a_table_of_measurements_reads_no_names_and_keeps_its_source_as_it_grows(monkeypatch):
    monkeypatch.setattr("al_lightning.inputs.encoders.texts.SentenceEncoder.model", None)
    rows = [*map(record, range(200))]
    with pytest.raises(ValueError, match="no labels"):
        Learner(rows[:60], CLASSES, project="project").predict()
    cli("classes", "rename", "red", "rose")
    Learner(rows[:60], project="project", source=(rows[120:], [*map(truth, range(120, 200))]))
    assert right(Learner(rows[:99], project="project"), ["rose", *CLASSES[1:]]) > 0.95


@pytest.mark.parametrize("sparse", [False, True])
def test_a_source_outlasts_the_growth_of_a_scaled_array(sparse):
    x, y = shifted(500)
    rows = (csr_array if sparse else np.asarray)(x.numpy() * np.logspace(0, 3, toy.WIDTH))
    Learner(rows[:100], CLASSES, project="project", source=(rows[200:], y[200:]))
    guesses = Learner(rows[:200], project="project").predict()
    assert np.mean([g == CLASSES[n] for (g, _), n in zip(guesses, y[:200], strict=True)]) > 0.9


def test_a_mapping_is_refused_where_a_frames_index_could_be_meant():
    frame = pytest.importorskip("pandas").DataFrame([*map(record, range(30))])
    with pytest.raises(ValueError, match="Pass the column of labels"):
        Learner(frame, CLASSES, project="p", source=(frame[::-1], {n: truth(n) for n in range(30)}))


@pytest.mark.parametrize("kind", [bool, np.bool_, torch.tensor])
def test_a_truth_value_means_the_class_of_its_name(kind):
    x, y = shifted()
    source = x[100:], (y[100:] == 0).numpy()
    learner = Learner(x[:100], ["true", "false"], project="project", source=source)
    assert (
        np.mean([(g == "true") == (y[n] == 0) for n, (g, _) in enumerate(learner.predict())]) > 0.8
    )
    learner.teach({0: kind(True), 1: kind(False)})
    assert learner.labels() == {0: "true", 1: "false"}
    assert Pool(2, classes=["True", "False"]).encode(kind(True)) == 0


def test_names_follow_a_lopsided_pool(sentences):
    numbers = [*range(0, 570, 3), *range(1, 30, 3)]
    learner = Learner([*map(text, numbers)], WORDS[:2], project="project", encoder=sentences)
    assert (
        np.mean([g == WORDS[n % 3] for (g, _), n in zip(learner.predict(), numbers, strict=True)])
        > 0.95
    )


def test_a_source_of_texts(sentences):
    source = [*map(text, range(300, 330))], [n % 3 for n in range(30)]
    assert (
        right(Learner(TEXTS, [*"012"], project="p", encoder=sentences, source=source), "012") > 0.95
    )


def test_a_source_of_class_folders_until_the_encoder_changes():
    squares(FILES)
    for number in range(12):
        square(f"older/{CLASSES[number % 3]}/{number}.png", number, 100 + number)
    cli("next", *START, "--source", "older")
    assert all(row["prediction"] == colour_of(row["sample_id"]) for row in rows_of(cli("predict")))
    assert "The source is not used" in cli("next", "--size", 10, "--more")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": shifted()[0]}, r"must be \(samples, labels\)"),
        ({"source": "nowhere"}, "no folder nowhere"),
        ({"source": (shifted()[0], [0, 1])}, "300 samples, but 2 labels"),
        ({"source": (shifted(2)[0], ["red", "pink"])}, "'pink' is not among"),
        ({"source": (shifted(2)[0], [0, 3])}, "unknown class 3"),
        ({"source": (shifted(2)[0], [0, 0])}, "at least 2 classes"),
        ({"source": (shifted(2)[0][:, :3], [0, 1])}, "shape"),
        ({"names": True}, "only for images, and for tables that are mainly text"),
        ({"names": CLASSES}, "go in classes="),
        ({"descriptions": ["a", "b", "c"]}, "must map"),
        ({"source": shifted(), "model": toy.network()}, "for the default model"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        Learner(shifted()[0], CLASSES, project="project", **options)
