"""A folder of coloured squares, an encoder for it, and the command line as a function."""

import csv
import io
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from al_lightning.cli import main

CLASSES = ["red", "green", "blue"]
START = ["images", "--classes", "red,green,blue", "--encoder", "encoder.pt", "--size", "8"]


def square(path, colour, seed):
    pixels = np.random.default_rng(seed).integers(90, size=(12, 12, 3), dtype=np.uint8)
    pixels[..., colour % 3] += 160
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG")


def squares(names):
    for number, name in enumerate(names):
        square(Path("images", name), number, number)
    torch.save(nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten()), "encoder.pt")


def colour_of(name, root="images"):
    return CLASSES[np.asarray(Image.open(Path(root, name))).mean((0, 1)).argmax()]


def cli(*arguments, project="project"):
    with redirect_stdout(printed := io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")):
        main([*map(str, arguments), "--project", project])
    printed.seek(0)
    return printed.read()


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"), newline="")))


def requested(project="project"):
    return [row["sample_id"] for row in rows_of(Path(project, "request.csv").read_text())]


def exported():
    return {row["sample_id"]: row["label"] for row in rows_of(cli("export"))}


def sheet(labels, name="answers.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([("sample_id", "label"), *dict(labels).items()])
    return name


def answer(names, root="images"):
    return cli("import", sheet({name: colour_of(name, root) for name in names}))
