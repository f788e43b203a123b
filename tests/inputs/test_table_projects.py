"""Projects and datamodules on texts and tables."""

import json
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from al_lightning import Learner
from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import TableDataModule
from al_lightning.inputs.encoders import TableEncoder
from al_lightning.inputs.encoders.texts import SentenceEncoder
from al_lightning.inputs.tables import open_table
from al_lightning.labels import People
from al_lightning.methods import Supervised
from al_lightning.selection import Margin
from tests import toy
from tests.inputs.kinds import FILLERS, WINDOW, record, saved, sentence_model, text, truth
from tests.projects import CLASSES, cli, exported, rows_of, sheet


def table(labeled=6, **changes):
    rows = [
        {"id": 500 + n, **record(n), "label": changes.get(f"n{n}", truth(n) * (n < labeled))}
        for n in range(60)
    ]
    return saved(rows, "table.csv")


def features(source, **options):
    (encoder := TableEncoder(**options)).fit(opened := open_table(source, CLASSES))
    return encoder(opened)


def test_neither_the_ids_nor_the_labels_are_features():
    bare = features(saved([record(n) for n in range(60)], "bare.csv"))
    assert torch.equal(features(table(labeled=60)), bare)


def test_the_label_column_starts_a_project_and_only_its_changes_are_news():
    assert "6 new labels" in cli("next", table(), "--count", 5)
    assert exported() == {str(500 + n): truth(n) for n in range(6)}
    cli("import", sheet({500: "blue"}))
    table(n1="", n2="red", n7="Green")
    said = cli("next", "--more")
    assert "1 new labels, 1 corrections" in said
    assert [exported()[str(500 + n)] for n in (0, 1, 2, 7)] == ["blue", "green", "red", "green"]


def test_an_unknown_label_in_the_column_starts_no_project():
    with pytest.raises(ValueError, match="has 'purple', which is not among .* sample 503"):
        Learner(table(n3="purple"), CLASSES, project="project")
    assert not Path("project").exists()


def test_a_learner_sees_its_file_change():
    learner = Learner(table(), CLASSES, project="project")
    table(labeled=9)
    learner.ask(1)
    assert len(learner.labels()) == 9


def test_labels_are_in_reach_when_the_table_is_broken():
    cli("next", table(), "--count", 5)
    Path("table.csv").write_bytes(b"\0" * 99)
    assert len(exported()) == 6


def test_predictions_never_replace_the_table(capsys):
    cli("next", table(), "--count", 5)
    with pytest.raises(SystemExit):
        cli("predict", "--output", "table.csv")
    assert "holds the samples" in capsys.readouterr().err


def test_an_empty_text_keeps_its_place_and_gets_no_class(sentences):
    texts = [*map(text, range(9)), "", None, *map(text, range(11, 60))]
    learner = Learner(texts, CLASSES, project="project", encoder=sentences)
    assert learner.ask(99) == [*range(9), *range(11, 60)]
    learner.teach({n: truth(n) for n in range(9)})
    assert [name for name, _ in learner.predict()[8:12]] == ["blue", None, None, "blue"]
    assert learner.predict("sky sea sky")[0][0] == "blue"


def test_the_end_of_a_long_text_counts(sentences):
    encoder, opening = SentenceEncoder(sentences), " ".join(FILLERS[: 3 * WINDOW])
    ends = [f"{opening} {' '.join([word] * WINDOW)}" for word in ("frog", "grass", "sky", "蓝")]
    for each in ends:
        assert "".join(windows := encoder.windows(each)) == each
        assert max(len(encoder.model.tokenizer(part)["input_ids"]) for part in windows) <= WINDOW
    distances = torch.cdist(vectors := encoder(ends), vectors).fill_diagonal_(9)
    assert distances.argmin(1).tolist() == [1, 0, 3, 2]


def test_texts_are_encoded_as_the_library_does_and_only_once(sentences, monkeypatch):
    texts, encoder = [*map(text, range(40))], SentenceEncoder(sentences, True, Path("cache"))
    expected = encoder.model.encode(texts, convert_to_tensor=True, normalize_embeddings=True)
    torch.testing.assert_close(encoder(texts), expected.cpu(), atol=1e-4, rtol=0)
    other = SentenceEncoder(sentence_model("other", seed=1), True, Path("cache"))
    assert not torch.allclose(other(texts), expected.cpu(), atol=0.01)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert torch.equal(SentenceEncoder(sentences, True, Path("cache"))(texts), encoder(texts))


def test_a_missing_extra_is_named_with_its_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(SystemExit):
        cli("next", saved([{"text": text(n)} for n in range(9)], "a.csv"), "--classes", "a,b")
    assert "pip install '.[text]'" in capsys.readouterr().err


def test_texts_stay_text_in_every_file(sentences):
    nasty = ['=HYPERLINK("x") sky sea', "</script><b>frog</b> lime grass", "ruby " * 9000]
    learner = Learner(nasty, CLASSES, project="project", encoder=sentences)
    learner.ask(3)
    learner.write_request()
    rows = rows_of(Path("project/request.csv").read_text())
    assert [row["text"][:3] for row in rows] == ["'=H", "</s", "rub"]
    assert len(rows[2]["text"]) < 32_767
    tasks = json.loads(Path("project/label-studio-tasks.json").read_text())
    assert [task["data"]["text"] for task in tasks] == [each.strip() for each in nasty]
    learner.teach(dict(enumerate(["blue", "green", "red"])))
    for page in (Path("project/request.html"), learner.write_report()):
        assert "<b>frog" not in page.read_text()
        assert "lime grass" in page.read_text()


def test_people_label_a_table_for_a_trainer():
    def run():
        data = TableDataModule(table(), classes=CLASSES, test=saved(tests, "test.csv"))
        loop = Acquisition(Margin(), [6, 12], 20, oracle=People("project"))
        toy.trainer(loop).fit(Supervised(nn.Linear(data.width, 3), lr=0.1), datamodule=data)
        return loop, data

    tests = [{**record(n), "label": truth(n)} for n in range(100, 130)]
    assert run()[0].waiting
    rows = rows_of(Path("project/request.csv").read_text())
    assert [row["shop"] for row in rows] == [
        record(int(r["sample_id"]) - 500)["shop"] for r in rows
    ]
    cli("import", sheet({row["sample_id"]: truth(int(row["sample_id"]) - 500) for row in rows}))
    loop, data = run()
    assert data.pool.labels == {position: position % 3 for position in data.pool.labels}
    assert (len(data.pool.labels), loop.history[-1]["metrics"]["test_accuracy"] > 0.9) == (12, True)
    assert "Trained on 12 labels" in cli("next")


def test_a_users_model_gets_the_texts_themselves():
    def counts(sentence):
        return torch.tensor([float(word in sentence) for word in ("ruby", "frog", "sky")])

    data = TableDataModule(["a ruby", "", "a frog", "the sky", "ruby frog"], eval_transform=counts)
    nn.init.eye_((model := nn.Linear(3, 3, bias=False)).weight)
    learner = Learner(data, CLASSES, project="project", model=model)
    assert learner.ask(1) == [4]
    assert learner.ask(9) == [0, 2, 3]
    assert [name for name, _ in learner.predict(["sky", "frog"])] == ["blue", "green"]


def test_a_learner_hands_its_table_and_labels_to_a_trainer():
    learner = Learner(table(), CLASSES, project="project")
    learner.teach({559: "blue"})
    assert learner.datamodule().pool.labels == {n: n % 3 for n in (*range(6), 59)}
