"""Writing a request for people: a sheet, a labeling page, and Label Studio's tasks."""

import base64
import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from al_lightning.core.files import content_digest, write_whole
from al_lightning.labels import label_studio
from al_lightning.labels.answers import SKIP
from al_lightning.labels.ledger import Request
from al_lightning.labels.sheets import as_csv

SHEET, PAGE = "request.csv", "request.html"
TASKS, CONFIG = "label-studio-tasks.json", "label-studio-config.xml"
EARLIER = "earlier"


class Item(NamedTuple):
    sample: int | str
    picture: str
    suggestion: str | None = None
    confidence: float | None = None
    renamed: str | None = None
    """The file's path, if it is no longer the one that it was requested under."""


def items_of(
    request: Request, pictures: Iterable[tuple[Any, Any]], logits: Any, classes: Sequence[str]
) -> Iterator[Item]:
    """From (sample, PIL image or None) pairs and, if there is a model, a row of logits for each."""
    measured_by = set(request.validation)
    for row, (sample, picture) in enumerate(pictures):
        item = Item(sample, data_address(picture, 448))
        # A suggestion would sway the very labels that the model is measured by.
        if logits is not None and sample not in measured_by:
            confidence, number = logits[row, : len(classes)].softmax(0).max(0)
            item = item._replace(suggestion=classes[number], confidence=round(float(confidence), 4))
        yield item


def data_address(picture: Any, side: int) -> str:
    """The picture, at most `side` pixels wide and high, for use inside an HTML file."""
    if picture is None:
        return ""
    small = picture.copy()
    small.thumbnail((side, side))
    small.save(encoded := io.BytesIO(), "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def write_request(
    folder: Path, number: int, items: Sequence[Item], classes: Sequence[str], images: Path | None
) -> None:
    """Write request `number`, counted from 1. The files of earlier requests move to `earlier/`."""
    rows = [
        (
            item.sample,
            str(images / str(item.renamed or item.sample)) if images else "",
            item.suggestion or "",
            "",
        )
        for item in items
    ]
    files = {
        PAGE: _page(number, items, classes),
        # Without the mark, Excel reads UTF-8 as a local code page.
        SHEET: "\N{BYTE ORDER MARK}" + as_csv(("sample_id", "image", "suggestion", "label"), rows),
    }
    if images is not None:
        files = {
            TASKS: label_studio.tasks(items, images, number),
            CONFIG: label_studio.config(classes),
            **files,
        }
    for name, content in files.items():
        _keep_unless_same(folder / name, content.encode())
        write_whole(folder / name, content)


def _keep_unless_same(path: Path, content: bytes) -> None:
    """A sheet may hold answers typed into it, and an earlier request may still be pending."""
    if path.is_file() and path.name != CONFIG and path.read_bytes() != content:
        (earlier := path.parent / EARLIER).mkdir(exist_ok=True)
        number = 1 + len(list(earlier.glob(f"*{path.suffix}")))
        path.replace(earlier / f"{number:03}-{content_digest(path)[:6]}-{path.name}")


def _page(number: int, items: Sequence[Item], classes: Sequence[str]) -> str:
    request = {
        "number": number,
        "key": hashlib.sha256(repr([item.sample for item in items]).encode()).hexdigest(),
        "classes": list(classes),
        "skip": SKIP,
        "items": [
            {
                "id": str(item.sample),
                "picture": item.picture,
                "suggestion": item.suggestion,
            }
            for item in items
        ],
    }
    template = resources.files("al_lightning.labels").joinpath("page.html").read_text("utf-8")
    # With no "<" in it, no name can end the script element that holds it.
    return template.replace("{{request}}", json.dumps(request).replace("<", "\\u003c"))
