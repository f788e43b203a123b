"""The sets on which the default model is developed, and those on which it is only checked."""

import csv
from functools import cache, partial
from xml.etree import ElementTree

import torch
from PIL import Image

from al_lightning.inputs.encoders import ImageEncoder, TableEncoder
from al_lightning.inputs.encoders.texts import SentenceEncoder
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.tables import Choices, open_table
from tests.benchmarks import embeddings
from tests.benchmarks.embeddings import Features, split
from tests.benchmarks.harness import arguments

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RESNET_50 = "resnet50.tv_in1k"
TABLES = {"Adult": "income", "Titanic": "survived", "Penguins": "species"}


def kept(make):
    """Saves what `make(data, *names)` returns in the data folder."""

    @cache
    def saved(data, *names):
        stem = "-".join(str(each).rpartition("/")[2] for each in (make.__name__, *names))
        if not (path := data / f"{stem}.pt").exists():
            torch.save(make(data, *names), path)
        return torch.load(path)

    return saved


def numbered(labels):
    names = sorted(set(labels))
    return torch.tensor([names.index(each) for each in labels]), names


def rows_of(path):
    with path.open() as file:
        return [*csv.DictReader(file)]


def encoded(root, files, name=None, size=112):
    steps = ImageEncoder(name, size).steps(Folder(root, None, files), files)
    return torch.cat([step.features for step in steps])


def texts_of(data, name):
    """The texts, and the class of each."""
    rows = [[*row.values()] for row in rows_of(data / f"text/{name}.csv")]
    return ["\n".join(row[:-1]) for row in rows], [row[-1] for row in rows]


@kept
def sentences(data, name, encoder):
    texts, labels = texts_of(data, name)
    return SentenceEncoder(encoder)(texts), *numbered(labels)


def files_of(data, folder, most):
    """Of a folder with a subfolder for each class, so many files at random, and their classes."""
    files = [*Folder(data / folder).ids]
    order = torch.randperm(len(files), generator=torch.Generator().manual_seed(0))[:most]
    return [files[n] for n in order], [files[n].partition("/")[0] for n in order]


@kept
def photos(data, title, encoder, size):
    files, labels = files_of(data, *FOLDERS[title])
    return encoded(data / FOLDERS[title][0], files, encoder, size), *numbered(labels)


FOLDERS = {
    **{each: (f"office31/{each}/images", None) for each in ("amazon", "dslr", "webcam")},
    "sketch": ("pacs/sketch", None),
    "cifar10": ("cifar10/train", 6000),
}


def cell_files(data):
    rows = rows_of(data / "elpv/labels.csv")
    labels = ["defective" if float(row["defect_probability"]) > 0.5 else "sound" for row in rows]
    return [row["image"] for row in rows], labels


@kept
def solar_cells(data):
    files, labels = cell_files(data)
    return encoded(data / "elpv", files), *numbered(labels)


@kept
def blood_cells(data):
    """Each box of BCCD as an image. Of the three classes, one has 85% of them."""
    (root := data / "bccd-cells").mkdir(exist_ok=True)
    files, labels = [], []
    for path in sorted((data / "bccd/Annotations").glob("*.xml")):
        image = Image.open(data / f"bccd/JPEGImages/{path.stem}.jpg")
        for each in ElementTree.parse(path).iter("object"):
            box = [
                int(each.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")
            ]
            if box[2] > box[0] and box[3] > box[1]:
                files.append(f"{len(files)}.jpg")
                labels.append(each.findtext("name"))
                image.crop(box).save(root / files[-1], quality=95)
    return encoded(root, files), *numbered(labels)


def table_of(data, title):
    choices = Choices(label_column=TABLES[title], ignore=["alive"] if title == "Titanic" else None)
    return open_table(data / f"tables/{title.lower()}.csv", choices=choices)


@kept
def table(data, title):
    rows, encoder = table_of(data, title), TableEncoder()
    encoder.fit(rows)
    labels = [row[TABLES[title]] for row in rows_of(data / f"tables/{title.lower()}.csv")]
    return encoder(rows), *numbered(labels)


def _with_a_fifth_held_out(make, *names):
    def features(data):
        x, y, _ = make(data, *names)
        return split(x, y, len(x) // 5)

    return features


def banking77(encoder, data):
    train, test = (sentences(data, f"banking77-{each}", encoder) for each in ("train", "test"))
    return Features(*train[:2], *test[:2])


DEVELOPED = {
    **{name: make for name, make in embeddings.SETS.items() if "MobileNet" not in name},
    "Banking77, MiniLM": partial(banking77, MINILM),
    "AG News, MiniLM": _with_a_fifth_held_out(sentences, "ag-news", MINILM),
    "ELPV, DINOv2": _with_a_fifth_held_out(solar_cells),
    "Office-31 amazon, DINOv2": _with_a_fifth_held_out(photos, "amazon", None, 112),
    **{title: _with_a_fifth_held_out(table, title) for title in TABLES},
}
CHECKED = {
    "CIFAR-10, MobileNetV3": embeddings.SETS["CIFAR-10, MobileNetV3"],
    "Banking77, Granite": partial(banking77, None),
    "AG News, Granite": _with_a_fifth_held_out(sentences, "ag-news", None),
    "PACS sketch, DINOv2": _with_a_fifth_held_out(photos, "sketch", None, 112),
    "Office-31 amazon, ResNet-50": _with_a_fifth_held_out(photos, "amazon", RESNET_50, 224),
    "BCCD cells, DINOv2": _with_a_fifth_held_out(blood_cells),
}
POOLS = DEVELOPED | CHECKED
BY_NAME_ONLY = {"CIFAR-10 photos, DINOv2": _with_a_fifth_held_out(photos, "cifar10", None, 112)}
TAIL, NOISY, DEVELOPING = ", 100 to 1", ", a tenth wrong", ", developing"


@cache
def load(data, title):
    """A pool, or one that a suffix changes."""
    changes = {DEVELOPING: Features.for_development, TAIL: embeddings.long_tailed, NOISY: _noisy}
    for suffix, change in changes.items():
        if title.endswith(suffix):
            return change(load(data, title.removesuffix(suffix)))
    return (POOLS | BY_NAME_ONLY)[title](data)


def _noisy(features):
    generator, y = torch.Generator().manual_seed(0), features.y
    others = y + torch.randint(1, features.classes, y.shape, generator=generator)
    wrong = torch.rand(y.shape, generator=generator) < 0.1
    return features._replace(y=torch.where(wrong, others % features.classes, y))


def samples_of(data, title):
    """The pool and the test samples as a user has them: features, or a table's rows."""
    if (name := title.removesuffix(DEVELOPING)) not in TABLES:
        return load(data, title).x, load(data, title).x_test
    rows = rows_of(data / f"tables/{name.lower()}.csv")
    rows = [{k: v for k, v in row.items() if k not in (TABLES[name], "alive")} for row in rows]
    places = split(every := torch.arange(len(rows)), every, len(rows) // 5)
    places = places if name == title else places.for_development()
    return ([rows[n] for n in part.tolist()] for part in (places.x, places.x_test))


def budgets_for(features):
    """Doubling from a label a class, or 10, to 40 a class and 640, within half of the pool."""
    most = min(max(40 * features.classes, 640), len(features.x) / 2)
    return [budget for n in range(8) if (budget := max(features.classes, 10) * 2**n) <= most]


def scores(features, predicted):
    """Accuracy with the test classes weighted as they are in the pool, and with equal weights."""
    right = (torch.as_tensor(predicted) == features.y_test).float()
    recalls = features.y_test.bincount(right) / features.y_test.bincount()
    shares = features.y.bincount() / len(features.y)
    cut = shares.max() > 20 * shares.min()
    plain = recalls @ shares if cut else right.mean()
    return {"plain": 100 * plain.item(), "balanced": 100 * recalls.mean().item()}


if __name__ == "__main__":
    folder = arguments(__doc__).data
    torch.set_num_threads(2)
    for title in POOLS:
        print(title, tuple(load(folder, title).x.shape), flush=True)
