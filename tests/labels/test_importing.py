"""Answers as people and Label Studio send them back."""

import json
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pytest

from al_lightning.inputs.tables import Choices, open_table
from al_lightning.labels import Ledger, label_studio
from al_lightning.labels.files import as_csv, field_header
from al_lightning.labels.importing import Options, import_answers
from al_lightning.labels.requests import Item, Request
from tests.projects import cli, exported, sheet, squares

FILES = [
    "007.png",
    "é, 1.png",
    "=1+1.png",
    "line 2/a+b#1.png",
    "a/cat_1.png",
    "b/cat_1.png",
    "b/dog 1.png",
]
CLEAN = {"007.png": "NA", "é, 1.png": "007", "'=1+1.png": "'@cat"}


@pytest.fixture(autouse=True)
def _project(_isolated):
    squares(FILES)
    cli("import", sheet({}), "--images", "images", "--classes", "NA,007,@cat,dog")


def refused(name, capsys):
    before = Ledger("project/ledger.sqlite").entries()
    with pytest.raises(SystemExit):
        cli("import", name)
    assert Ledger("project/ledger.sqlite").entries() == before
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('sample_id,label\n007.png,NA\n"é, 1.png",007\n=1+1.png,@cat\n', "utf-8"),
        ("sample_id;label\r\n007.png;NA\r\né, 1.png;007\r\n'=1+1.png;'@cat\r\n", "utf-8-sig"),
        ("sep=;\nsample_id;label\n007.png;NA\né, 1.png;007\n=1+1.png;@cat", "cp1252"),
        ("Label\tSample ID\nna \t 007.PNG\n007\té, 1.png\n@CAT\t=1+1.png\n", "utf-16"),
        (
            'Round 1, by the team\n\n,\nSAMPLE_ID , Label,\n\n=1+1.png, @cat,\n,,\n"e\u0301, '
            '1.png",007\n007.png,NA\nb/dog 1.png,\n',
            "utf-8",
        ),
        (
            'file,suggestion,class\n.\\007.png,dog,NA\n"C:\\me\\images\\é, 1.png",dog,007\n'
            "=1+1.png,dog,@cat\nb/dog 1.png,dog,",
            "utf-8",
        ),
    ],
)
def test_sheets_as_people_save_them(text, encoding):
    Path("answers.csv").write_bytes(text.encode(encoding))
    assert "3 new labels" in cli("import", "answers.csv")
    assert exported() == CLEAN


def test_xlsx():
    workbook = openpyxl.Workbook()
    for row in [
        ["My labels"],
        [],
        ["Label", "sample_id"],
        ["NA", "007.png"],
        ["007", "é, 1.png"],
        ["'@cat", "'=1+1.png"],
    ]:
        workbook.active.append(row)
    workbook.create_sheet("Notes").append(["nothing here"])
    workbook.save("answers.xlsx")
    cli("import", "answers.xlsx")
    assert exported() == CLEAN


def test_rows_of_one_person_that_disagree_are_named(capsys):
    Path("a.csv").write_text("sample_id,label\n007.png,dog\nb/dog 1.png,dog\n007.png,NA")
    assert "row 2 says 'dog', row 4 says 'NA'" in refused("a.csv", capsys)


def test_every_fault_is_named_with_its_row_and_nothing_is_taken(capsys):
    rows = [
        "b/dog 1.png,dog",
        "absent.png,dog",
        "007.png,dgo",
        "cat_1.png,dog",
        ",dog",
    ]
    Path("answers.csv").write_text("\n".join(["sample_id,label", *rows]))
    message = refused("answers.csv", capsys)
    for fault in [
        "row 3: unknown sample 'absent.png'",
        "row 4: unknown class 'dgo'; did you mean 'dog'?",
        "row 5: 'cat_1.png' could be any of",
        "row 6: there is no sample id",
    ]:
        assert fault in message


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "007.png,wolf\n", "no header row"),
        ("a.csv", "sample_id,prediction,confidence\n007.png,dog,0.9", "no header row"),
        ("a.csv", "sample_id,label\né, 1.png,dog", "row 2 has more cells"),
        ("a.csv", "sample_id,label,label\n007.png,dog,NA", "two columns called label"),
        ("a.csv", "sample_id,label,class\n007.png,,NA", "columns label and class"),
        (
            "a.csv",
            'sample_id,label,note\n007.png,dog,"open\nb/dog 1.png,dog,',
            "cannot be read as CSV",
        ),
        ("a.xlsx", "not a zip", "xlsx workbook"),
        ("a.json", "[{", "not valid JSON"),
        ("a.json", '{"007.png": "dog"}', "not a Label Studio export"),
    ],
)
def test_unusable_files(name, content, message, capsys):
    Path(name).write_text(content)
    assert message in refused(name, capsys)


def test_an_oversized_file_is_refused_unread(capsys):
    with Path("huge.csv").open("wb") as file:
        file.truncate(300_000_000)
    assert "over the limit of 200,000,000 bytes" in refused("huge.csv", capsys)


def test_a_correction_is_recorded_and_no_old_file_undoes_it():
    first, fix = sheet({"007.png": "dog"}, "first.csv"), sheet({"007.png": "NA"}, "fix.csv")
    assert "1 new labels" in cli("import", first)
    assert "0 new labels, 0 corrections, 1 already known" in cli("import", first)
    assert "1 corrections" in cli("import", fix)
    cli("import", first)
    cli("import", sheet({"007.png": "dog", "b/dog 1.png": "dog"}, "first.csv"))
    history = [entry.label for entry in Ledger("project/ledger.sqlite").entries()]
    assert history == ["dog", "NA", "dog"]
    assert exported() == {"007.png": "NA", "b/dog 1.png": "dog"}


def annotation(*choices, cancelled=False):
    result = [
        {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": choices}}
    ]
    return {"was_cancelled": cancelled, "result": result if choices else []}


def export(*tasks):
    listed = [
        {
            "id": number,
            "data": data,
            "annotations": annotations,
            "drafts": [annotation("dog")],
            "predictions": [annotation("dog")],
        }
        for number, (data, annotations) in enumerate(tasks, 1)
    ]
    Path("export.json").write_text(json.dumps(listed))
    return "export.json"


def test_labeled_skipped_empty_and_untouched_tasks_give_one_label():
    outcomes = [[annotation("NA")], [annotation("dog", cancelled=True)], [annotation()], []]
    said = cli(
        "import",
        export(*(({"sample_id": name}, each) for name, each in zip(FILES, outcomes, strict=False))),
    )
    assert "1 new labels, 0 corrections, 0 already known, 1 skipped, 1 empty" in said
    assert exported() == {"007.png": "NA"}


def test_several_choices_and_ambiguous_uploads(capsys):
    message = refused(
        export(
            ({"sample_id": "007.png"}, [annotation("NA")]),
            ({"sample_id": "b/dog 1.png"}, [annotation("NA", "dog")]),
            ({"image": "/data/upload/1/3fa9c2d1-cat_1.png"}, [annotation("dog")]),
        ),
        capsys,
    )
    assert all(
        words in message
        for words in ("task 2: 'b/dog 1.png' has several", "a/cat_1.png", "b/cat_1.png")
    )


def test_tasks_are_matched_by_their_image_when_they_have_no_id():
    (task,) = json.loads(
        label_studio.tasks(
            [Item("old.png", "line 2/a+b#1.png", "k1", "dog", 0.4)],
            Path("/my/images"),
            Request([], [], 0),
        )
    )
    address = task["data"]["image"]
    assert address == "/data/local-files/?d=images/line%202/a%2Bb%231.png"
    cli(
        "import",
        export(
            ({"image": address}, [annotation("NA")]),
            ({"image": "/data/upload/1/3fa9c2d1-dog_1.png"}, [annotation("dog")]),
        ),
    )
    assert exported() == {"line 2/a+b#1.png": "NA", "b/dog 1.png": "dog"}

    Path("tasks.json").write_text(json.dumps([task]))
    assert cli("import", "tasks.json").startswith("0 new labels, 0 corrections, 0 already known")


def test_the_flat_exports():
    records = [
        {"id": 1, "sample_id": "007.png", "label": "NA", "annotation_id": 5},
        {"id": 2, "sample_id": "b/dog 1.png", "annotation_id": 6},
        {"id": 3, "sample_id": "a/cat_1.png", "annotation_id": None},
    ]
    Path("min.json").write_text(json.dumps(records))
    assert "1 new labels, 0 corrections, 0 already known, 0 skipped, 1 empty" in cli(
        "import", "min.json"
    )
    Path("flat.csv").write_text(
        '"annotation_id","id","image","label","sample_id"\n5,1,"x","NA","007.png"\n'
        '7,4,"x","007","é, 1.png"'
    )
    assert "1 new labels, 0 corrections, 1 already known" in cli("import", "flat.csv")


def test_class_names_stay_text_in_the_config():
    names = ['nut & "bolt"', "<b>", "$image"]
    choices = ElementTree.fromstring(label_studio.config(names)).iter("Choice")
    assert [each.get("alias") or each.get("value") for each in choices] == names


TICKETS = (
    "code,class,by,text\n"
    '007,First,ana,"It is late,\nvery late"\n'
    "Ab,Second,bo,=1+1 is what it cost\n"
    "aB,First,bo,It came broken in two\n"
    "C9,Third,ana,I want my money back\n"
)


def table_answers(text, name="answers.csv", source=TICKETS, **choices):
    Path("tickets.csv").write_text(source)
    table = open_table("tickets.csv", ["late", "other"], Choices(**choices))
    ledger = Ledger("tickets.sqlite", create=True)
    ledger.pool = lambda: table
    ledger.add_classes("late", "other")
    Path(name).write_text(text(table) if callable(text) else text)
    import_answers(ledger, table, Path(name), Options())
    return {entry.sample: entry.label for entry in ledger.entries() if not entry.by}


@pytest.mark.parametrize(
    "text",
    [
        "sample_id,label\n007,late\nC9,other",
        "Code,class\n7.0,late\nc9,other",
        "id,late,other\n7,1,0\nC9,0,1",
        "7,late\nC9,other",
        "code,class,by,text,label\n7,First,ana,It is,late\nAb,Second,bo,x,\nC9,Third,ana,I,other",
        'text,by,class,label\n"It is late, very late",ana,First,late\n'
        "I want my money back,ana,Third,Other.",
    ],
)
def test_answers_find_the_rows_of_a_table(text):
    assert table_answers(text, id_column="code") == {"007": "late", "C9": "other"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code,label\nab,late", "'ab' could be any of 'Ab', 'aB'"),
        ("code,label\nfolder/C9.jpg,late", "unknown sample"),
        ("text,by,class,label\nIt is new,ana,First,late", "no sample has the content of this row"),
        ("code,label,al_key\nC9,late,k123", "the sample that was 'C9'"),
        ("body,label\nIt is new,late", "or with 'class', 'by', 'text' and label"),
    ],
)
def test_answers_about_a_table_are_never_guessed(text, message):
    with pytest.raises(ValueError, match=message):
        table_answers(text, id_column="code")


def test_a_text_and_a_label_are_enough():
    text = "id,text,label\n0,'=1+1 is what it cost,other\n1,I want my money back,late"
    assert table_answers(text, columns=["text"]) == {1: "other", 3: "late"}


def test_ids_that_repeat_are_not_taken_for_positions():
    source = "sample_id,body,verdict\n1,It is late,\n1,It is broken,\n0,It is wet,"
    text = source.replace("late,", "late,late")
    assert table_answers(text, source=source, label_column="verdict") == {0: "late"}


def test_integer_ids():
    source = "id,text\n10,It is late\n0,It is broken"
    assert table_answers("id,label\n10.0,late\n00,other", source=source) == {10: "late", 0: "other"}


def test_a_request_sheet_with_fields_that_have_our_names():
    def request(table):
        header = ["sample_id", *map(field_header, table.kinds), "label", "al_key"]
        cells = ["First", "ana", "long\n" * 6_400]
        return as_csv(header, [["7", *cells, "late", table.keys(["007"])["007"]]])

    assert table_answers(request, id_column="code") == {"007": "late"}


@pytest.mark.parametrize(
    "task",
    [
        {"data": {"text": "Shown in another way", "sample_id": 3, "al_round": 1}},
        {"data": {"text": "I want my money back"}},
        {"id": 1, "annotation_id": 1, "text": "I want my money back", "label": "late"},
    ],
)
def test_label_studio_tasks_with_texts(task):
    result = [{"type": "choices", "value": {"choices": ["late"]}}]
    export = json.dumps([task | {"annotations": [{"result": result}]}])
    assert table_answers(export, "export.json", columns=["text"]) == {3: "late"}
