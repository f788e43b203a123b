"""Label files as people and their tools save them."""

import json
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from al_lightning.labels.files import Known, Row, as_csv, read_labels, spellings

FIXTURES = Path(__file__).parent / "fixtures"
KNOWN = Known(
    is_class=lambda name: name.strip().lower() in ("cat", "dog"),
    is_sample=lambda name: name.strip() in ("a.png", "b.png", "c.png", "d.png"),
)
CAT_AND_DOG = [("a.png", "cat"), ("b.png", "dog")]
TEN = "2026-01-05T10:00:01.000000+00:00"


def saved(content, name="a.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def rows(path, **options):
    return list(read_labels(path, KNOWN, **options).rows)


def said(path, **options):
    return [(row.sample, *row.choices) for row in rows(path, **options)]


def refusal(path, **options):
    with pytest.raises(ValueError) as caught:
        rows(path, **options)
    message = str(caught.value)
    assert message.startswith(str(path))
    assert "\n" not in message and len(message) < 400
    return message


def workbook(*sheets, name="a.xlsx"):
    book = openpyxl.Workbook()
    for sheet in sheets:
        worksheet = book.create_sheet()
        for row in sheet:
            worksheet.append(row)
    book.save(name)
    return Path(name)


def zipped(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return Path(name)


def rewritten(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return zipped(f"changed{path.suffix}", members | {member: change(members[member])})


# Sheets


@pytest.mark.parametrize(
    "text",
    [
        "sample_id,label\na.png,cat\nb.png,dog",
        "sep=;\r\nsample_id;label\r\na.png;cat\r\nb.png;dog\r\n",
        "Label\tSample ID\rcat\ta.png\rdog\tb.png\r",
        "file|suggestion|class\na.png|dog|cat\nb.png|cat|dog",
        'Round 1, by the team\n\n,\nSAMPLE_ID , Label,\n\n"a.png", cat,\n,,\nb.png,dog\n',
        "Please label each image\nimage;category\na.png;cat\nb.png;dog",
        "sample_id,label\na.png,cat\n\ufeffSample_ID,Label\nb.png,dog",
        'img,label,note\na.png,cat,"two\nlines"\nb.png,dog,',
        "id,image_name,label\n1,a.png,cat\n2,b.png,dog",
        "image_id,label\na.png,cat\nb.png,dog",
        "id,url,label\n1,a.png,cat\n2,b.png,dog",
        "id,url,label\na.png,https://example.com/1,cat\nb.png,https://example.com/2,dog",
        "name label\na.png cat\nb.png dog",
        # With no header
        "a.png,cat\nb.png,dog",
        "\ncat;blurred;a.png\ndog;;b.png\n",
        "a.png cat\nb.png   dog\n",
        # With a column for each class
        "filename, cat, dog\na.png, 1, 0\nb.png, 0, 1",
        "dog,image,cat\n0.0,a.png,1.0\n1.0,b.png,0.0",
        "file;cat;dog;note\na.png;TRUE;FALSE;dark\nb.png;FALSE;TRUE;",
        "file,cat,dog,width\na.png,X,,640\nb.png,,x,1",
    ],
)
def test_layouts(text):
    assert said(saved(text)) == CAT_AND_DOG


def test_rows_keep_their_numbers_and_outcomes():
    found = read_labels(saved("Title\nfile,label\n007,NA\n\nb.png, (Skip)\nc.png\n,dog"), KNOWN)
    assert (found.source, found.notes, found.encoding) == ("a.csv", [], "")
    assert list(found.rows) == [
        Row("row 3", "007", ("NA",), "labeled"),
        Row("row 5", "b.png", (), "skipped"),
        Row("row 6", "c.png", (), "untouched"),
        Row("row 7", "", ("dog",), "labeled"),
    ]


def test_a_slip_in_the_first_row_of_a_sheet_with_no_header_is_passed_on():
    assert said(saved("a.png,cta\nb.png,dog\nc.png,\nd.png,cat")) == [
        ("a.png", "cta"),
        ("b.png", "dog"),
        ("c.png",),
        ("d.png", "cat"),
    ]


def test_no_mark_in_a_class_column_is_lost():
    path = saved("file,cat,dog,people,Unlabeled\na.png,1,1,0,0\nb.png,0,0,1,0\nc.png,0,0,0,1")
    assert said(path) == [("a.png", "cat", "dog"), ("b.png", "people"), ("c.png",)]
    assert rows(path)[2].outcome == "untouched"
    assert "Unlabeled" in read_labels(path, KNOWN).notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("sample_id,prediction,confidence\na.png,dog,0.9\nb.png,cat,0.8", "no header row"),
        ("sample_id,suggestion\na.png,dog\nb.png,cat\nc.png,cat", "no header row"),
        ("photo,guess\na.png,dog\nb.png,cat\nc.png,cat", "no header row"),
        ("sample_id,prediction,cat,dog\na.png,dog,0,1", "no header row"),
        ("a.png,dog,0.9\nb.png,cat,0.8", "no header row"),
        ("a.png,dog,cat\nb.png,cat,\nc.png,cat,", "no header row"),
        ("a.png,b.png,cat", "no header row"),
        ("a.png cat\nb.png dog house", "row 2 has more cells"),
        ("file,cat,dog\na.png,1,0\nb.png,0.2,0.8", "row 3 has '0.2' under 'cat'"),
        ("sample_id,label\né, 1.png,dog", "row 2 has more cells"),
        ("sample_id,label,label\na.png,dog,cat", "two columns called label"),
        ("file,file,label\na.png,b.png,cat", "two columns called file"),
        ("sample_id,label,class\na.png,,cat", "columns label and class"),
        ('sample_id,label,note\na.png,dog,"open\nb.png,dog,', "cannot be read as CSV"),
    ],
)
def test_unusable_sheets(text, message):
    assert message in refusal(saved(text))


@seed(0)
@given(
    st.lists(
        st.text(
            st.characters(codec="utf-8", exclude_categories=["Cc", "Cf", "Z", "Cn", "Co"])
            | st.sampled_from("=+-@'\",;"),
            min_size=1,
        ).filter(lambda name: name.lower() != "(skip)"),
        min_size=1,
    )
)
def test_names_stay_text_and_come_back(names):
    back = rows(saved(as_csv(["sample_id", "label", "by"], [(name,) * 3 for name in names])))
    assert not any(row.sample.startswith(tuple("=+-@")) for row in back)
    assert [spellings(row.sample)[0] for row in back] == names
    assert [spellings(row.choices[0])[0] for row in back] == names
    assert [row.by for row in back] == names


# Encodings


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize(
    ("codec", "shown", "classes"),
    [
        *[(codec, "", ["é", "猫"]) for codec in ("utf-8", "utf-8-sig", "utf-16")],
        ("utf-16", "", ["Öl", "Größe"]),
        ("utf-32", "utf-32", ["é", "猫"]),
        ("cp1252", "Windows-1252", ["é", "ok"]),
        ("cp1252", "Windows-1252", ["daño", "pássaro"]),
        ("cp1252", "Windows-1252", ["Größe", "5 €"]),
        ("gbk", "GBK", ["合格产品", "表面划痕"]),
        ("cp1252", "Windows-1252", ["Äpfel", "don’t"]),
        ("gbk", "GBK", ["猫", "狗"]),
        ("cp932", "Shift-JIS", ["良品", "不良品"]),
        ("cp932", "Shift-JIS", ["キズ", "汚れ①"]),
    ],
)
def test_encodings(codec, shown, classes, count):
    pairs = [(f"img_{n}.png", classes[n % 2]) for n in range(count)]
    path = saved(as_csv(["sample_id", "label"], pairs).encode(codec))
    assert said(path) == pairs
    assert read_labels(path, KNOWN).encoding == shown


@pytest.mark.parametrize("codec", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_last(codec):
    text = "file,label\n" + f"{'a' * 100}.png,cat\n" * 5000 + "b.png,café"
    assert said(saved(text.encode(codec)))[-1] == ("b.png", "café")


def test_a_given_encoding():
    path = saved("file,label\na.png,кот".encode("cp1251"))
    assert said(path, encoding="windows-1251") == [("a.png", "кот")]
    assert "no encoding" in refusal(path, encoding="klingon")
    assert "encoding" in refusal(path, encoding="utf-16")
    assert said(saved("\ufefffile,label\na.png,é"), encoding="UTF8") == [("a.png", "é")]


# Who, when, and to which request


def test_our_own_sheets():
    page = "sample_id,suggestion,label,new_class,by,time,al_request,al_key\n"
    assert rows(saved(page + "a.png,dog,owl,yes,'@ana,2026-01-05T11:00:01+01:00,r1,k1")) == [
        Row("row 2", "a.png", ("owl",), "labeled", True, "r1", "k1", "@ana", TEN)
    ]
    export = "sample_id,label,use,round,source,time,people,al_key\n"
    assert rows(saved(export + f"a.png,cat,validation,2,x.csv,{TEN},ana,k1")) == [
        Row("row 2", "a.png", ("cat",), "labeled", key="k1", time=TEN, validation=True)
    ]
    old, new = rows(saved("file,label,al_round,al_request\na.png,,2,\nb.png,,2,r1"))
    assert (old.request, new.request) == ("2", "r1")


@pytest.mark.parametrize(
    ("header", "cells", "by", "time"),
    [
        ("Labeled By,time", "ana,2026-01-05 10:00:01", "ana", TEN),
        ("rater,time", "2,5/1/2026", "2", ""),
        ("author,time", "ana,2026-01-05T10:00:01Z", "", ""),
        ("labeled_at", "2026-01-05T10:00:01Z", "", TEN),
        ("labeled_at", "0001-01-01T00:00:00+01:00", "", ""),
        ("annotator,created_at", "ana,2026-01-05T10:00:01Z", "ana", ""),
    ],
)
def test_authors_and_times(header, cells, by, time):
    (row,) = rows(saved(f"file,label,{header}\na.png,cat,{cells}"))
    assert (row.by, row.time) == (by, time)


# Workbooks


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_workbooks_from_libreoffice(suffix):
    """Each starts at B2, and has the first label merged down over three rows."""
    found = read_labels(FIXTURES / f"merged.{suffix}", KNOWN)
    assert list(found.rows) == [
        Row("row 5", "a.png", ("猫",), "labeled", by="ana", time=TEN),
        Row("row 6", "b.png", ("猫",), "labeled"),
        Row("row 7", "c.png", ("猫",), "labeled"),
        Row("row 8", "d.png", (), "untouched"),
        Row("row 9", "7", ("007",), "labeled"),
    ]
    assert found.notes == ["Read the worksheet 'Labels', and left out 'Notes'."]


def test_other_layouts_in_workbooks():
    assert said(workbook(CAT_AND_DOG, name="a.xlsm")) == CAT_AND_DOG
    marks = [("file", "cat", "dog"), ("a.png", True, False), ("b.png", 0, 1.0)]
    assert said(workbook(marks)) == CAT_AND_DOG
    assert said(saved("file\tlabel\na.png\tcat\nb.png\tdog", "text.xls")) == CAT_AND_DOG


def test_an_error_cell_is_not_taken_for_a_blank():
    sheet = [("file", "label", "labeled_at"), ("a.png", "#N/A", datetime(2026, 1, 5, 10, 0, 1))]
    assert rows(workbook(sheet)) == [Row("row 2", "a.png", ("#N/A",), "labeled", time=TEN)]


def test_two_worksheets_with_labels_are_refused():
    sheet = [("file", "label"), *CAT_AND_DOG]
    assert "2 worksheets with labels" in refusal(workbook(sheet, sheet))


def test_a_workbook_leaves_no_files_behind(monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "scratch")
    assert said(workbook(CAT_AND_DOG)) == CAT_AND_DOG
    assert not any(Path("scratch").iterdir())


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_damaged_workbooks(suffix):
    whole = (FIXTURES / f"merged.{suffix}").read_bytes()
    hollow = zipped("hollow", {"mimetype": "application/vnd.oasis.opendocument.spreadsheet"})
    for content in (b"", b"not a zip", whole[:1500], whole[:8] + bytes(2000), hollow.read_bytes()):
        assert f"cannot be read as an {suffix} workbook" in refusal(saved(content, f"a.{suffix}"))


@pytest.mark.parametrize(
    ("suffix", "member"), [("xlsx", "xl/worksheets/sheet1.xml"), ("ods", "content.xml")]
)
def test_a_worksheet_that_breaks_off(suffix, member):
    path = FIXTURES / f"merged.{suffix}"
    broken = rewritten(path, member, lambda xml: xml[: xml.index(b"row>")] + b"row>")
    assert f"{suffix} workbook" in refusal(broken)


# Label Studio


def annotation(*choices, **fields):
    control = {"from_name": "label", "type": "choices", "value": {"choices": choices}}
    return {"result": [control] if choices else [], **fields}


def test_label_studio_json():
    other_control = annotation("blurred")["result"][0] | {"from_name": "quality"}
    annotations = [
        annotation("cat", completed_by=2, created_at="2026-01-05T10:00:01Z"),
        annotation("dog", completed_by={"id": 3, "email": "b@example.com"}, was_cancelled=True),
        annotation(completed_by={"id": 4, "email": ""}),
        {"result": [other_control, *annotation("cat", "dog")["result"]], "ground_truth": True},
    ]
    data = {"image": "x", "sample_id": "a.png", "al_round": 2, "al_key": "k", "size": float("nan")}
    guesses = {"drafts": [annotation("dog")], "predictions": [annotation("dog")]}
    tasks = [{"id": 7, "data": data, "annotations": annotations}, {"data": {"img": "b.png"}}]
    found = read_labels(saved(json.dumps([task | guesses for task in tasks]), "a.json"), KNOWN)
    task = Row("task 7", "a.png", (), "empty", request="2", key="k")
    assert found.source == "Label Studio"
    assert list(found.rows) == [
        task._replace(choices=("cat",), outcome="labeled", by="annotator 2", time=TEN),
        task._replace(outcome="skipped", by="b@example.com"),
        task._replace(by="annotator 4"),
        task._replace(choices=("cat", "dog"), outcome="labeled", decides=True),
        Row("task 2", "b.png", (), "untouched"),
    ]


def test_the_flat_exports_agree():
    header = ["annotation_id", "annotator", "created_at", "id", "image", "label", "updated_at"]
    records = [
        (5, 2, "2026-01-01T00:00:00Z", 1, "a.png", "cat", "2026-01-05T10:00:01Z"),
        (6, "b@example.com", TEN, 2, "b.png", {"choices": ["cat", "dog"]}, None),
        (7, {"id": 3, "email": "c@example.com"}, None, 3, "c.png", None, None),
        (None, None, None, 4, "d.png", None, None),
    ]
    as_json = json.dumps([dict(zip(header, record, strict=True)) for record in records])
    cells = [[json.dumps(v) if isinstance(v, dict) else v for v in each] for each in records]
    for path in (saved(as_json.encode("utf-16"), "a.json"), saved(as_csv(header, cells))):
        found = read_labels(path, KNOWN)
        assert found.source == "Label Studio"
        assert [(row.sample, row.choices, row.outcome, row.by, row.time) for row in found.rows] == [
            ("a.png", ("cat",), "labeled", "annotator 2", TEN),
            ("b.png", ("cat", "dog"), "labeled", "b@example.com", TEN),
            ("c.png", (), "empty", "c@example.com", ""),
            ("d.png", (), "untouched", "", ""),
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *[(text, "not valid JSON") for text in ("", "[{", "[{},]", "[{} {}]", "[] []", "a,b")],
        ('[\n{},\n{"a" 1}]', "at line 3"),
        ('{"a.png": "dog"}', "not a Label Studio export"),
        ('["a.png"]', "not a Label Studio export"),
        ('[{"data": {}, "annotations": [{}]}]', "not a Label Studio export"),
        pytest.param("[" * 100_000, "not a Label Studio export", id="deep"),
    ],
)
def test_unusable_json(text, message):
    assert message in refusal(saved(text, "a.json"))


@seed(0)
@given(st.lists(st.text('a"\\],{ é', max_size=9)), st.sampled_from([None, 0, 3]))
def test_json_reads_the_same_wherever_its_pieces_end(samples, indent):
    path = saved(json.dumps([{"image": sample} for sample in samples], indent=indent), "a.json")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("al_lightning.inputs.sheets.json_list.MOST_RECORD_CHARACTERS", 90)
        assert [row.sample for row in rows(path)] == samples


# CVAT

CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
  <meta><task><labels><label><name>cat</name></label></labels></task></meta>
  <image id="0" name="line 2/é.png"><tag label="nut &amp; bolt"><attribute name="a"/></tag></image>
  <image id="1" name="b.png"><box label="cat"/></image>
  <image id="2" name="c.png"><tag label="cat"/><tag label="dog"/><tag label="cat"/></image>
</annotations>"""


def test_cvat():
    for path in (saved(CVAT, "a.xml"), zipped("a.zip", {"annotations.xml": CVAT, "b.png": ""})):
        found = read_labels(path, KNOWN)
        assert found.source == "CVAT"
        assert list(found.rows) == [
            Row("image 1", "line 2/é.png", ("nut & bolt",), "labeled"),
            Row("image 2", "b.png", (), "untouched"),
            Row("image 3", "c.png", ("cat", "dog"), "labeled"),
        ]
        assert found.notes == ["Only tags are labels. Boxes and other shapes were left out: 1."]


def test_what_is_no_cvat_export():
    entities = '<!DOCTYPE a [<!ENTITY b "cat">]><annotations>&b;</annotations>'
    assert "DOCTYPE" in refusal(saved(entities, "a.xml"))
    for text in (CVAT[:-20], "<annotation/>", "<annotations><track/></annotations>"):
        assert "CVAT for images 1.1" in refusal(saved(text, "a.xml"))
    assert "annotations.xml" in refusal(zipped("a.zip", {"cat/a.png": ""}))
    assert "cannot be read as a zip" in refusal(saved("not a zip", "a.zip"))


# Class folders


def test_class_folders():
    for name in ("Cat/a.png", "dog/old/b.png", "dog/notes.txt", "c.png", "owl/d.png", "owl/e.png"):
        Path("sorted", name).parent.mkdir(parents=True, exist_ok=True)
        Path("sorted", name).touch()
    found = read_labels(Path("sorted"), KNOWN)
    assert [(row.sample, row.choices, row.file) for row in found.rows] == [
        ("Cat/a.png", ("Cat",), Path("sorted/Cat/a.png")),
        ("dog/old/b.png", ("dog",), Path("sorted/dog/old/b.png")),
    ]
    assert found.notes == [
        "Left out 1 image beside the class folders: 'c.png'.",
        "Left out 2 images in folders that are not named after a class: 'owl'.",
        "Left out:\n  not an image (1): 'dog/notes.txt'",
    ]
    shutil.rmtree("sorted/Cat")
    Path("sorted/dog").rename("sorted/dogs")
    assert "Its subfolders are 'dogs', 'owl'" in refusal(Path("sorted"))


def test_class_folders_below_train_import_without_the_held_out_ones():
    for name in ("train/cat/a.png", "train/dog/b.png", "val/cat/c.png"):
        Path("data", name).parent.mkdir(parents=True)
        Path("data", name).touch()
    found = read_labels(Path("data"), KNOWN)
    assert [row.choices for row in found.rows] == [("cat",), ("dog",)]
    assert "Left out 1 image in 'val'" in found.notes[0]
    assert [row.sample for row in read_labels(Path("data/val"), KNOWN).rows] == ["cat/c.png"]


# Limits


def test_missing_and_oversized_files():
    with pytest.raises(FileNotFoundError, match="There is no file a.csv"):
        rows(Path("a.csv"))
    with Path("a.csv").open("wb") as file:
        file.truncate(200_000_001)
    assert "over the limit of 200,000,000 bytes" in refusal(Path("a.csv"))


def test_too_many_rows_are_refused_before_any_is_given():
    with pytest.raises(ValueError, match="a.csv is over the limit of 2,000,000 rows"):
        read_labels(saved("file,label\n" + "a,b\n" * 2_100_000), KNOWN)


def test_rows_are_counted_in_every_format(monkeypatch):
    monkeypatch.setattr("al_lightning.labels.files.reading.MOST_ROWS", 2)
    assert said(saved("a.png,cat\nb.png,dog")) == CAT_AND_DOG
    assert "over the limit of 2 rows" in refusal(saved(CVAT, "a.xml"))


@pytest.mark.parametrize(
    ("name", "start", "filler", "count", "end"),
    [
        ("a.csv", "file,label\na.png,", "x", 2_000, ""),
        ("a.csv", "file,label\n", "x", 20_000, ",cat"),
        ("a.csv", "file,label\n", ",", 2_000_000, ""),
        ("a.json", '[{"image": "', "x", 15_000_000, '"}]'),
        ("a.xml", '<annotations><image name="', "x", 15_000_000, '"/></annotations>'),
        ("a.xml", "<annotations>", "<a>", 1_000, ""),
    ],
)
def test_huge_parts_are_refused_and_not_echoed(name, start, filler, count, end):
    assert "over the limit" in refusal(saved(start + filler * count + end, name))


@pytest.mark.parametrize("name", ["a.xlsx", "a.ods", "a.zip"])
def test_a_zip_that_understates_its_size(name, monkeypatch):
    monkeypatch.setattr("al_lightning.inputs.sheets.archives.MOST_BYTES", 2_000_000)
    content = bytearray(zipped(name, {"annotations.xml": bytes(5_000_000)}).read_bytes())
    struct.pack_into("<I", content, 22, 10)
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 10)
    assert "over the limit of 2,000,000 bytes when unpacked" in refusal(saved(content, name))


@pytest.mark.parametrize("corner", ["XFD1048576", "XFD6000"])
def test_a_stray_cell_far_from_the_rest(corner):
    book = openpyxl.Workbook()
    book.active["A1"], book.active[corner] = "file", "x"
    book.save("a.xlsx")
    assert "stray cell" in refusal(Path("a.xlsx"))


@pytest.mark.parametrize("repeats", [(1_000_000, 16_000), (3_000_000, 1), (1, 20_000)])
def test_an_ods_that_repeats_one_cell_too_often(repeats):
    repeated = (
        b'<table:table-row table:number-rows-repeated="%d">'
        b'<table:table-cell table:number-columns-repeated="%d" office:value-type="float" '
        b'office:value="1"/></table:table-row>'
    ) % repeats
    ods, row = FIXTURES / "merged.ods", b"<table:table-row "
    path = rewritten(ods, "content.xml", lambda xml: xml.replace(row, repeated + row, 1))
    assert "over the limit" in refusal(path)


def test_a_plain_sheet_loads_no_library():
    script = (
        "import sys, pathlib; from al_lightning.labels.files import Known, read_labels;"
        "list(read_labels(pathlib.Path(sys.argv[1]), Known(bool, bool)).rows);"
        "print({'torch', 'chardet', 'python_calamine'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, saved("file,label\na.png,cat")]
    assert subprocess.check_output(command, text=True).strip() == "set()"
