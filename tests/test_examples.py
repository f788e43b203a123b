"""The scripts in docs/examples run as they stand, and their models learn."""

import csv
import random
import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
TOPICS = {
    "sport": ["goal", "team", "match", "coach", "league"],
    "food": ["soup", "bread", "cheese", "oven", "salad"],
    "money": ["bank", "loan", "shares", "tax", "profit"],
}
FILLERS = ["the", "a", "new", "about", "today", "and"]
either_module = pytest.mark.parametrize("flags", [[], ["--semi-supervised"]], ids=["own", "TOD"])


@pytest.fixture
def run(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with mock.patch.dict("os.environ"):  # seed_everything writes to it
            return runpy.run_path(str(EXAMPLES / name))["loop"].history

    return run


def write_texts():
    """Of many lengths, so that each batch is padded to its own."""
    draw, rows = random.Random(0), [("text", "label")]
    for topic in [*TOPICS] * 50:
        words = draw.choices(TOPICS[topic], k=3) + draw.choices(FILLERS, k=draw.randrange(6))
        rows.append((" ".join(draw.sample(words, len(words))), topic))
    with Path("texts.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return "texts.csv"


def write_tiny_bert():
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS]
    words += [word for each in TOPICS.values() for word in each]
    BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained("bert")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(words), num_hidden_layers=1, initializer_range=0.2, **sizes)
    BertModel(config).save_pretrained("bert")
    return "bert"


@either_module
def test_a_text_classifier(run, flags):
    settings = ["--model", write_tiny_bert(), "--lr", 0.01, "--budgets", 30, 60]
    history = run("text_classifier.py", write_texts(), *settings, *flags)
    assert [record["labels"] for record in history] == [30, 60]
    assert history[-1]["metrics"]["test_accuracy"] > 0.8


@pytest.mark.slow
def test_a_pretrained_text_classifier(run):
    settings = ["--model", "sentence-transformers/all-MiniLM-L6-v2", "--budgets", 30, 60]
    history = run("text_classifier.py", write_texts(), *settings)
    assert history[-1]["metrics"]["test_accuracy"] > 0.8


@pytest.mark.slow
@either_module
def test_a_segmenter(run, flags):
    draw = np.random.default_rng(0)
    for split, count in [("train", 24), ("test", 8)]:
        for number in range(count):
            mask = draw.integers(2, size=(2, 2), dtype=np.uint8).repeat(32, 0).repeat(32, 1)
            # Rough against smooth, which the strong view's changes of colour leave as it is.
            pixels = draw.integers(256, size=(64, 64, 3), dtype=np.uint8)
            pixels[mask == 0] = 128
            for kind, array in [("images", pixels), ("masks", mask)]:
                Path(split, kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(array).save(Path(split, kind, f"{number}.png"))
    settings = ["--classes", 2, "--size", 64, 64, "--budgets", 8, 12, 16, "--steps", 25]
    history = run("segmentation.py", ".", *settings, *flags)
    assert [record["labels"] for record in history] == [8, 12, 16]
    assert history[-1]["metrics"]["test_miou"] > 0.5  # guessing gives a third
