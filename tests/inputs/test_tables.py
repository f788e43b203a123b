"""Tables of samples as people have them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from al_lightning.core.extras import MissingExtra
from al_lightning.inputs.tables import Choices, is_table, open_like, open_table

CLASSES = ["refund", "delivery"]
HEADER = "ticket_id,opened,amount,share,city,text,label"
ROWS = [
    '7,2024-01-31,1234.5,0.05,Zürich,"My parcel is late, again",delivery',
    "9,2024-02-01,20,0.125,Oslo,I want my money back,refund",
    "12,2024-03-05,,0.5,Oslo,Where is the café order?,",
    "15,2024-04-15,-3.25,1,Zürich,It came broken in two,",
]
CLEAN = "\n".join([HEADER, *ROWS])
TEXTS = ["My parcel is late, again", "I want my money back", "Hello, hello, is anybody there?"]


def saved(text, name="samples.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def opened(text, classes=CLASSES, remembered=None, **choices):
    return open_table(saved(text), classes, Choices(**choices), remembered)


def samples(table):
    return table.keys(table.ids), table.labels


def records(count=30):
    return [
        {"text": f"This is ticket number {n}", "channel": "abc"[n % 3], "price": n * n % 17 + 0.5}
        for n in range(count)
    ]


def test_roles_kinds_and_cells():
    table = opened(CLEAN)
    assert (table.id_column, table.label_column) == ("ticket_id", "label")
    assert table.ids == [7, 9, 12, 15]
    assert list(table.kinds.values()) == ["date", "number", "number", "category", "text"]
    assert table.cells["amount"] == ["1234.5", "20", "", "-3.25"]
    assert table.labels == {7: "delivery", 9: "refund"}
    assert table.rows([12, 7]) == [2, 0]
    assert table.preview(9)["text"] == "I want my money back"
    assert table.path == Path("samples.csv").resolve()
    assert "'ticket_id'" in table.notes[0]
    with pytest.raises(ValueError, match="no sample 8"):
        table.rows([8])


@pytest.mark.parametrize(
    "text",
    [
        f"Tickets, as of May\n\n{CLEAN}\n\nExported by the help desk",
        "\n".join(f"{row},," for row in ["Tickets,,,,,,", HEADER, ",,,,,,", *ROWS]),
        f"{CLEAN}\nTotal,,1251.25,1.675,,,",
        "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
        "\n".join([HEADER, *ROWS[:2], "Subtotal,,1254.5,,,,", *ROWS[2:]]),
        "\n".join([HEADER, ",,EUR,%,,,", *ROWS]),
        "\n".join([HEADER, *reversed(ROWS)]),
        "\n".join([f",{HEADER}", *(f"{n},{row}" for n, row in enumerate(ROWS))]),
        CLEAN.replace(",", ", ").replace(",  again", ", again").replace("\n", "\r\n"),
        CLEAN.replace("Oslo", "ＯＳＬＯ.", 1)
        .replace("1234.5", "1234.5 kg")
        .replace(",20,", ",20 kg,")
        .replace("3.25", "3.25 kg"),
        CLEAN.replace("05,,", "05,N/A,").replace("delivery", " Delivery."),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("-3.25", "(3.25)").replace("0.05", "5%"),
        CLEAN.replace("2024-01-31", "1/31/24").replace("2024-02-01", "2/1/2024 12:00 AM"),
        CLEAN.replace("2024-01-31", '"Jan 31, 2024"').replace("2024-02-01", "45323"),
        "Label;Ticket ID;Text;City;Opened;Amount;Share\n"
        "delivery;7;My parcel is late, again;Zürich;31.01.2024;1.234,50 €;0,05\n"
        "refund;9;I want my  money back;Oslo;01.02.2024;20;0,125\n"
        ";12;Where is the café order?;Oslo;05.03.2024;-;50 %\n"
        ";15;It came broken in two;Zürich;15.04.2024;-3,25;1\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_samples(text):
    assert samples(opened(text)) == samples(opened(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    assert samples(open_table(saved(CLEAN, "a.csv", encoding), CLASSES)) == samples(opened(CLEAN))


def test_a_named_encoding_is_remembered_until_the_file_is_unicode():
    text = "text\nГде моя посылка?\nВерните деньги"
    first = open_table(saved(text, encoding="cp1251"), choices=Choices(encoding="cp1251"))
    for encoding in ("cp1251", "utf-8"):
        again = open_table(saved(text, encoding=encoding), remembered=first.settings)
        assert again.cells["text"][0] == "Где моя посылка?"


def test_every_format_gives_the_same_samples():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    arrow, datasets = pytest.importorskip("pyarrow"), pytest.importorskip("datasets")
    frame = pandas.read_csv(io.StringIO(CLEAN), parse_dates=["opened"], dtype={"share": "float32"})
    frame.set_index("ticket_id").to_parquet("a.parquet")
    frame = frame.assign(share=[0.05, 0.125, 0.5, 1])
    frame.to_excel("a.xlsx")
    frame.to_json("a.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_json("a.json", orient="records", date_format="iso")
    sources = [
        *("a.parquet", "a.xlsx", "a.jsonl", Path("a.json")),
        frame.astype({"share": "float32"}),
        frame.rename(columns={"ticket_id": "number"}).set_index("number"),
        frame.to_dict("records"),
        polars.from_pandas(frame),
        arrow.Table.from_pandas(frame),
        datasets.Dataset.from_pandas(frame),
    ]
    for source in sources:
        assert is_table(source)
        assert samples(open_table(source, CLASSES)) == samples(opened(CLEAN))
    for series in (pandas.Series(TEXTS), polars.Series(TEXTS)):
        assert open_table(series).cells == {"text": TEXTS}


def test_a_class_label_gives_its_names():
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict({"text": TEXTS, "label": [1, -1, 0]})
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=CLASSES)).select([2, 1, 0])
    dataset.to_parquet("a.parquet")
    for source in (dataset, "a.parquet"):
        assert open_table(source).labels == {0: "refund", 2: "delivery"}


def test_what_is_no_table():
    for source in (Path(), np.zeros(3), np.zeros((3, 2)), [1, 2], [{"x": np.zeros(2)}], [], None):
        assert not is_table(source)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\n\n".join(TEXTS)),
        ("a.csv", "\n".join(TEXTS)),
        ("a.csv", "\n".join(["Complaint", *TEXTS])),
        ("a.csv", "\n".join(["All our tickets", "", "text", *(f'"{text}"' for text in TEXTS)])),
        ("a.csv", "\n".join(f'"{text}",refund' for text in TEXTS)),
        ("a.txt", "\n".join(["body\tlabel", *(f"{text}\t" for text in TEXTS)])),
        ("a.jsonl", "\n".join(map(json.dumps, TEXTS))),
    ],
)
def test_one_column_of_texts(name, text):
    table = open_table(saved(text, name), CLASSES)
    assert table.keys(table.ids) == open_table(np.array(TEXTS)).keys(range(3))


def test_commas_in_every_line_need_not_separate():
    texts = ["Hello, my card is lost", "Well, it is late", "Question, where is it"]
    assert opened("\n".join(texts)).cells == {"text": texts}
    assert opened("\n".join(["complaint", *texts])).cells == {"complaint": texts}


def test_texts_with_stray_quotes_or_of_great_length():
    texts = ["It was fine, really", '"Great" it was not', "word " * 99_999 + "end"]
    assert opened("\n".join(["text", f'"{texts[0]}"', *texts[1:]])).cells == {"text": texts}
    tabbed = saved("\n".join(["text\tlabel", *(f"{text}\trefund" for text in texts)]), "a.tsv")
    assert open_table(tabbed).cells == {"text": texts}


def test_empty_rows_keep_their_position_and_copies_share_a_key():
    table = open_table(["It's late", None, " ", "It’s  late", "It is late"])
    keys = table.keys(table.ids)
    assert table.ids == range(5)
    assert list(keys) == [0, 3, 4]
    assert keys[0] == keys[3] != keys[4]
    assert "2 rows with nothing to learn from: 1, 2" in table.notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join(ROWS), "seems to have no header"),
        (CLEAN.replace('"', ""), "row 2 has 8 cells"),
        (CLEAN.replace("share", "amount"), "two columns called 'amount'"),
        ("day,n\n01/02/2024,5\n03/04/2024,7", "'01/02/2024' in its row 1, where the day or"),
        ("mass;n\n1.234;5\n2.500;7", "'1.234' in its row 1, where the mark"),
        ("image,label\na/1.jpg,refund\nhttps://b.example/2,refund", "paths or URLs, not text"),
        (HEADER, "has no rows"),
        ("text,intent\nIt is late,shipping\nPay me back,money", "'intent' may hold the labels"),
        ("text\nNA\nNA", "has nothing in 'text'"),
    ],
)
def test_what_is_unclear_is_refused(text, message):
    with pytest.raises(ValueError, match=f"samples.csv.*{message}"):
        opened(text)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"id_column": "city"}, "'Zürich', 'Oslo' more than once"),
        ({"id_column": "amount"}, "blank in its rows 3"),
        ({"label_column": "lable"}, "no column 'lable'. Its columns are 'ticket_id'"),
        ({"label_column": "city", "columns": ["city"]}, "'city' is given two roles"),
    ],
)
def test_choices_that_do_not_fit(choices, message):
    with pytest.raises(ValueError, match=message):
        opened(CLEAN, **choices)


def test_limits(monkeypatch):
    with pytest.raises(ValueError, match="limit of 1,000,000 characters"):
        opened("text\n" + "a" * 1_000_001)
    monkeypatch.setattr("al_lightning.inputs.tables.contents.MOST_TABLE_CELLS", 20)
    with pytest.raises(ValueError, match="limit of 20 cells"):
        opened(CLEAN)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MissingExtra, match=r"pip install '\.\[tables\]'"):
        open_table(saved("", "a.parquet"))


def test_reading_needs_neither_pandas_nor_torch():
    workbook = openpyxl.Workbook()
    for text in ["text", *TEXTS]:
        workbook.active.append([text])
    workbook.save("a.xlsx")
    script = (
        "import sys; from al_lightning.inputs.tables import open_table;"
        "[open_table(name) for name in sys.argv[1:]];"
        "assert not {'pandas', 'torch'} & set(sys.modules)"
    )
    names = ["a.xlsx", saved(CLEAN), saved('{"text": "a"}', "a.jsonl")]
    assert subprocess.run([sys.executable, "-c", script, *names], check=False).returncode == 0


def test_columns_that_say_nothing_about_a_sample_are_named():
    extra = {"PassengerId": "{}", "n": "{}", "code": "AB-{}", "site": "Oslo", "photo": "a/{}.png"}
    rows = [row | {k: v.format(n) for k, v in extra.items()} for n, row in enumerate(records())]
    table = open_table(rows)
    assert (table.id_column, list(table.kinds)) == ("PassengerId", ["text", "channel", "price"])
    assert all(f"'{name}' (" in table.notes[1] for name in list(extra)[1:])


def test_an_ambiguous_label_column_has_to_be_named():
    rows = [
        {"survived": n % 2, "class": "ABC"[n % 3], "age": n * n, "alive": ["no", "yes"][n % 2]}
        for n in range(30)
    ]
    for classes in ([], ["0", "1"], ["yes", "no"], ["died", "survived"]):
        with pytest.raises(ValueError, match='--label-column NAME.*--label-column ""'):
            open_table(rows, classes)
    table = open_table(rows, ["0", "1"], Choices(label_column="survived"))
    assert list(table.kinds) == ["class", "age"]
    assert "'alive' (repeats the labels)" in table.notes[1]
    assert len(open_table(rows, ["0", "1"], Choices(label_column="")).kinds) == 4


def test_a_column_of_class_names_holds_the_labels():
    said = [" <=50K.", ">50k", "?"] * 10
    rows = [row | {"income": cell} for row, cell in zip(records(), said, strict=True)]
    rows[0]["income"] = "<=5OK"
    table = open_table(rows, ["<=50K", ">50K"])
    assert [table.labels.get(n) for n in range(4)] == ["<=5OK", ">50K", None, "<=50K"]
    assert "income" not in open_table(rows, ["<=50K", ">50K"], Choices(label_column="")).kinds
    assert opened("text,category\nMy card is lost,card\nSend more,top_up", []).labels[1] == "top_up"


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["我的快递还没有到", "请把钱退给我好吗", "东西收到就是坏的"], "text"),
        (["北京", "上海", "哈尔滨"], "category"),
        (["Where is it?", "Cancel it.", "Thanks a lot!"] * 50, "text"),
        (["New York", "Some college, no degree", "Rio de Janeiro"] * 50, "category"),
    ],
)
def test_text_is_told_from_categories(values, kind):
    assert open_table([{"a": a, "b": n * n} for n, a in enumerate(values)]).kinds["a"] == kind


def test_roles_are_remembered():
    settings = json.loads(json.dumps(open_table(records(), CLASSES).settings))
    rows = [row | {"guess": "refund"} for row in records(3)]
    table = open_table(rows, CLASSES, remembered=settings)
    assert table.kinds == {"text": "text", "channel": "category", "price": "number"}
    assert table.label_column is None
    assert "'guess' (new since" in table.notes[1]
    rows[1]["label"] = "delivery"
    assert open_table(rows, CLASSES, remembered=table.settings).labels == {1: "delivery"}
    chosen = open_table(rows, CLASSES, Choices(ignore=["price"]), settings)
    assert list(open_table(rows, remembered=chosen.settings).kinds) == ["text", "channel"]


def changed(rows, drop=(), **renamed):
    return [{renamed.get(k, k): v for k, v in row.items() if k not in drop} for row in rows]


@pytest.mark.parametrize("remember", [False, True])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("rows", "choices"),
    [
        (changed(records(), drop=["price"]), {}),
        (changed(records(), text="body"), {}),
        (changed(records(), text="body", price="cost", channel="way"), {}),
        ([row | {"size": n % 4} for n, row in enumerate(records())], {}),
        (records(), {"columns": ["text"]}),
        (records(), {"ignore": ["channel"]}),
    ],
)
def test_samples_are_found_after_the_columns_change(rows, choices, order, remember):
    before = open_table(records())
    after = open_table(rows[::order], (), Choices(**choices), before.settings if remember else None)
    assert after.find(before.sightings(range(10))) == list(range(30))[::order][:10]


def test_a_renamed_column_still_tells_shuffled_rows_apart():
    rows = [{"channel": "abc"[n % 3], "size": n // 3 + 0.5} for n in range(30)]
    before = open_table(rows)
    after = open_table(changed(rows, channel="way")[::-1], remembered=before.settings)
    assert after.find(before.sightings(range(30))) == list(range(30))[::-1]


def test_a_label_never_moves_to_other_content():
    rows = records()
    rows[20] = rows[0] | {"price": 99}
    seen = open_table(rows).sightings(range(10))
    rows[0] = rows[0] | {"text": "This was rewritten"}
    assert open_table(rows).find(seen) == [None, *range(1, 10)]
    assert open_table(changed(rows, drop=["price"])).find(seen) == [None, *range(1, 10)]
    assert open_table(rows, choices=Choices(columns=["channel"])).find(seen) == [None] * 10


def test_new_samples_are_read_like_the_pool():
    table = opened("day,mass,text\n31/01/2024,1.5,It is late\n01/02/2024,2,It is broken")
    new = open_like(
        saved("text,extra,mass,day\nNew,1,1.250,03/04/2024\n,2,,\n", "new.csv"), table.layout
    )
    assert new.kinds == table.kinds
    assert new.cells == {"day": ["2024-04-03", ""], "mass": ["1.25", ""], "text": ["New", ""]}
    with pytest.raises(ValueError, match="no column 'day'"):
        open_like(["Only a text"], table.layout)
    cities = open_table(
        [{"city": city, "n": 1.5} for city in ("Oslo", "oslo", "Oslo", "Bern")],
        choices=Choices(columns=["city", "n"]),
    )
    assert cities.cells["city"] == ["Oslo", "Oslo", "Oslo", "Bern"]
    assert open_like([{"city": "OSLO", "n": 2}], cities.layout).keyed["city"] == ["oslo"]
    assert open_like(["7", ""], opened("body\nIt is late").layout).cells == {"body": ["7", ""]}
