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


def measured(shape=lambda row: row, order=range(60), ids=True):
    rows = [
        ({"id": 500 + n} if ids else {})
        | {"size": n % 3 + n / 7e3, "at": f"2024-01-{13 + n % 9}T10:{n:02}:31", "shop": "ab"[n % 2]}
        for n in order
    ]
    return saved([*map(shape, rows)], "table.csv")


def labeled_project(count=30, **options):
    learner = Learner(measured(**options), CLASSES, project="project")
    learner.teach({each: truth(n) for n, each in enumerate(learner.ids[:count])})
    return dict(learner.labels())


@pytest.mark.parametrize("ids", [True, False])
def test_labels_outlast_a_spreadsheets_rounding(ids):
    def resaved(row):
        return row | {
            "size": f"{row['size']:.9f}",
            "at": f"1/{row['at'][8:10]}/2024 {row['at'][11:16]}",
        }

    before = labeled_project(ids=ids)
    assert Learner(measured(resaved, ids=ids), project="project").labels() == before


def test_a_removed_rows_label_does_not_pass_to_one_that_is_nearly_the_same():
    rows = [{"size": 1 + n // 2 + n % 2 * 1e-7, "shop": "ab"[n // 20]} for n in range(40)]
    Learner(rows, CLASSES, project="project").teach({0: "red", 10: "green", 20: "blue"})
    assert Learner(rows[1:], project="project").labels() == {9: "green", 19: "blue"}


def test_ignoring_a_column_that_changes_brings_the_labels_back():
    before = labeled_project()
    measured(lambda row: row | {"shop": row["shop"].replace("a", "closed")})
    assert len(Learner("table.csv", project="project", say=(said := []).append).labels()) == 15
    assert "--ignore" in said[-1]
    assert Learner("table.csv", project="project", ignore=["shop"]).labels() == before


def test_trying_fewer_columns_can_be_undone():
    def coarse(row):
        return row | {"group": f"{(row['id'] - 500) * 0.7:.0f}.5"}

    before = labeled_project(shape=coarse)
    assert 15 < len(Learner("table.csv", project="project", columns=["group"]).labels()) < 30
    assert Learner("table.csv", project="project", ignore=[]).labels() == before


def test_a_script_does_not_take_pasted_predictions_for_labels():
    before = labeled_project(6)
    data = TableDataModule(measured(lambda row: row | {"guess": truth(row["id"])}), classes=CLASSES)
    loop = Acquisition(Margin(), [60], 1, oracle=People("project"))
    with pytest.raises(ValueError, match="pass label_column='' and columns=.'size', 'at', 'shop'."):
        toy.trainer(loop).fit(Supervised(nn.Linear(data.width, 3)), datamodule=data)
    assert Learner("table.csv", project="project").labels() == before


def test_a_column_with_some_of_the_classes_is_never_silently_a_feature():
    with pytest.raises(ValueError, match="'verdict' may hold the labels"):
        Learner(measured(lambda r: r | {"verdict": truth(r["id"])}), CLASSES[:2], project="project")


def test_an_edited_row_does_not_bring_back_a_corrected_label():
    cli("next", table(), "--count", 5)
    cli("settle", 500, "blue")
    rows = rows_of(Path("table.csv").read_text())
    saved([rows[0] | {"price": 5}, rows[1] | {"price": 6}, *rows[2:]], "table.csv")
    labels = Learner("table.csv", project="project").labels()
    assert (500 in labels, labels[501]) == (False, "green")


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["10.0", "2.0", "-1.0", ""], ["-1", "2", "10"]),
        (["pos", "neg", "Pos", "pos", "(skip)"], ["neg", "pos"]),
    ],
)
def test_every_interface_reads_the_same_classes_from_a_column(cells, classes):
    measured(lambda row: row | {"label": cells[row["id"] % len(cells)]})
    assert Learner("table.csv", project="project").classes == classes
    assert TableDataModule("table.csv").pool.classes == classes
    assert {row["prediction"] for row in rows_of(cli("predict"))} <= set(classes)


def test_class_numbers_of_a_hugging_face_dataset_keep_their_meaning():
    library = pytest.importorskip("datasets")
    rows = library.Dataset.from_list([{**record(n), "label": -1} for n in range(30)])
    rows = rows.cast_column("label", library.ClassLabel(names=CLASSES))
    (learner := Learner(rows, project="project")).teach({0: 0, 1: 1})
    assert learner.labels() == {0: "red", 1: "green"}
    assert TableDataModule(rows).pool.classes == CLASSES


def test_new_rows_keep_their_own_ids_and_a_script_does_not_shut_out_the_command_line():
    labeled_project(ids=False)
    Learner(rows_of(Path("table.csv").read_text()), project="project")
    assert "Trained on 30" in cli("next")
    Path("table.csv").rename("pool.csv")
    (script := Learner(rows_of(Path("pool.csv").read_text()), CLASSES, project="own")).teach({0: 0})
    script.predict()
    predicted = rows_of(cli("predict", measured(order=[2, 0, 1]), project="own"))
    assert [row["sample_id"] for row in predicted] == ["502", "500", "501"]


def test_a_file_can_be_read_in_another_encoding_before_any_answer():
    Path("a.csv").write_bytes("size,city\n1.5,臺北\n2.5,高雄\n4,臺北\n".encode("big5"))
    cli("next", "a.csv", "--classes", "退款，物流", "--encoding", "latin-1")
    cli("next", "a.csv", "--encoding", "big5")
    assert "高雄" in Path("project/request.csv").read_text()
