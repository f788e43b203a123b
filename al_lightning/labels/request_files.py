"""Writing a request for people: a sheet, a labeling page, and Label Studio's tasks."""

import base64
import io
import json
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from al_lightning.core.catalog import SampleId
from al_lightning.core.files import content_digest, write_whole
from al_lightning.labels import label_studio
from al_lightning.labels.classes import Classes
from al_lightning.labels.database import Database
from al_lightning.labels.files import SKIP, as_csv
from al_lightning.labels.people import SHEET, People
from al_lightning.labels.requests import Item, Request, asked_in
from al_lightning.labels.round import Round
from al_lightning.labels.sheet_memory import note_move

PAGE = "request.html"
TASKS, CONFIG = "label-studio-tasks.json", "label-studio-config.xml"
EARLIER = "earlier"
_COLUMNS = ("sample_id", "image", "suggestion", "label", "al_request", "al_key")


def data_address(picture: Any, side: int) -> str:
    """A PIL image, at most `side` pixels wide and high, for use inside an HTML file."""
    if picture is None:
        return ""
    small = picture.copy()
    small.thumbnail((side, side))
    small.save(encoded := io.BytesIO(), "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def write_request(
    round_: Round,
    request: Request,
    people: People,
    picture: Callable[[SampleId], Any],
    suggestions: Mapping[SampleId, tuple[str, float]],
) -> int:
    """Write the request's files, and return how many samples are in them.

    The files of earlier requests move to `earlier/`.

    Args:
        round_: has the request, and the pool.
        request: what to write.
        people: in whose folder.
        picture: gives a PIL image or None for a sample's present id.
        suggestions: a model's class and confidence, by present id.
    """
    ledger, folder, images = round_.ledger, people.folder, round_.catalog.folder
    with ledger.transaction() as db:
        asked, classes = asked_in(db, request.number), Classes.load(db).names
    items = [
        # A suggestion would sway the very labels that the model is measured by.
        Item(name, s.name, s.key, *(() if s.validation else suggestions.get(s.name, ())))
        for name, s in sorted(asked.items())
        if not s.missing
    ]
    rows = [
        (i.sample, str(images / str(i.now)) if images else "", i.suggestion, "", request.id, i.key)
        for i in items
    ]
    files = {
        PAGE: page(request, items, classes, picture),
        # Without the mark, Excel reads UTF-8 as a local code page.
        SHEET: "\N{BYTE ORDER MARK}" + as_csv(_COLUMNS, rows),
    }
    if images is not None:
        tasks = label_studio.tasks(items, images, request)
        files = {TASKS: tasks, CONFIG: label_studio.config(classes), **files}
    round_.collect(people)  # the old sheet may have been saved while the model trained
    for name, content in files.items():
        if name != CONFIG:
            _keep_unless_same(folder / name, content.encode(), ledger)
        write_whole(folder / name, content)
    return len(items)


def _keep_unless_same(path: Path, content: bytes, ledger: Database) -> None:
    """A sheet may hold answers typed into it, and an earlier request may still be pending."""
    if path.is_file() and path.read_bytes() != content:
        (earlier := path.parent / EARLIER).mkdir(exist_ok=True)
        number = 1 + len(list(earlier.glob(f"*{path.suffix}")))
        kept = earlier / f"{number:03}-{content_digest(path)[:6]}-{path.name}"
        with ledger.transaction(write=True) as db:
            note_move(db, path, kept, ledger.path)
            path.replace(kept)


def page(
    request: Request, items: Sequence[Item], classes: Sequence[str], picture: Callable[[Any], Any]
) -> str:
    shown = {
        "number": request.number + 1,
        "id": request.id,
        "classes": list(classes),
        "skip": SKIP,
        "items": [
            {
                "id": str(item.sample),
                "key": item.key,
                "picture": data_address(picture(item.now), 448),
                "suggestion": item.suggestion,
            }
            for item in items
        ],
    }
    template = resources.files("al_lightning.labels").joinpath("page.html").read_text("utf-8")
    # With no "<" in it, no name can end the script element that holds it.
    return template.replace("{{request}}", json.dumps(shown).replace("<", "\\u003c"))
