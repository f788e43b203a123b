"""The same three classes as each kind of sample, with encoders that need no download."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from tests.projects import CLASSES, square, squares

THINGS = {
    "red": ["cherry", "blood", "ruby", "红"],
    "green": ["grass", "frog", "lime", "绿"],
    "blue": ["sky", "sea", "jeans", "蓝"],
}
FILLERS = [f"w{number}" for number in range(400)]
WINDOW = 32


def sentence_model(folder="sentences", seed=0):
    """A small random transformer, in which the words of a class lie close together."""
    library = pytest.importorskip("sentence_transformers")
    from transformers import BertConfig, BertModel, BertTokenizerFast

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS]
    words += [word for each in THINGS.values() for word in each]
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "intermediate_size": 16}
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(seed)
        model = BertModel(
            BertConfig(vocab_size=len(words), max_position_embeddings=WINDOW, **sizes)
        )
        table = model.embeddings.word_embeddings.weight
        for things in THINGS.values():
            table[[*map(words.index, things)]] += 5 * torch.randn(48)
    model.save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(words)}
    BertTokenizerFast(vocabulary, model_max_length=WINDOW).save_pretrained(folder)
    library.SentenceTransformer(folder).save(folder)
    return folder


def truth(number):
    return CLASSES[number % 3]


def text(number):
    first, second = np.random.default_rng(number).choice(THINGS[truth(number)], 2)
    return f"{first} {FILLERS[number % 400]} {second} {first} {second} {first}."


def record(number):
    random = np.random.default_rng(number)
    return {
        "price": round(1e6 * (1 + number % 3 + random.random() / 4), 2),
        "share": None if number % 7 == 0 else round(number % 3 / 100 + random.random() / 900, 5),
        "shop": random.choice(THINGS[truth(number)][:2]).item(),
        "sold": f"20{20 + number % 3}-03-{1 + number % 28:02}",
    }


def saved(rows, path):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def _images(numbers, name):
    squares([])
    for path in Path(name).glob("*.png"):
        path.unlink()
    for place, number in enumerate(numbers):
        square(f"{name}/{place:04}.png", number, number)
    return name


def _json_lines(numbers, name):
    lines = (
        json.dumps({"id": f"t{n}-{place}", "text": text(n)}) for place, n in enumerate(numbers)
    )
    Path(f"{name}.jsonl").write_text("\n".join(lines))
    return f"{name}.jsonl"


def _frame(numbers):
    return pytest.importorskip("pandas").DataFrame(map(record, numbers))


def _written(method, suffix):
    def write(numbers, name):
        getattr(_frame(numbers), method)(f"{name}.{suffix}", index=False)
        return f"{name}.{suffix}"

    return write


def _measurements(numbers, _):
    return np.array([[record(n)["price"], n % 3 / 1000 + n / 1e7] for n in numbers])


def _counts(numbers, _):
    rows = np.zeros((len(numbers), 3000))
    for row, number in zip(rows, numbers, strict=True):
        row[np.random.default_rng(number).integers(12, size=9) + 1000 * (number % 3)] = 1
        row[500 + number] = 1
    return csr_array(rows)


def _dataset(numbers, _):
    return pytest.importorskip("datasets").Dataset.from_dict({"text": [*map(text, numbers)]})


SOURCES = {
    "images": ("images", _images),
    "texts in a list": ("texts", lambda numbers, _: [*map(text, numbers)]),
    "texts in CSV": (
        "texts",
        lambda ns, name: saved([{"text": text(n)} for n in ns], f"{name}.csv"),
    ),
    "texts in JSON Lines": ("texts", _json_lines),
    "texts in a Dataset": ("texts", _dataset),
    "rows in a DataFrame": ("rows", lambda numbers, _: _frame(numbers)),
    "rows in xlsx": ("rows", _written("to_excel", "xlsx")),
    "rows in Parquet": ("rows", _written("to_parquet", "parquet")),
    "rows with texts in CSV": (
        "texts",
        lambda ns, name: saved(
            [{"id": 1000 + place, "text": text(n), **record(n)} for place, n in enumerate(ns)],
            f"{name}.csv",
        ),
    ),
    "unscaled array": ("array", _measurements),
    "sparse array": ("array", _counts),
}
"""By name: what the samples are, and what makes a source of those with these numbers."""
IN_FILES = [name for name in SOURCES if name.endswith(("images", "CSV", "Lines", "xlsx", "quet"))]
