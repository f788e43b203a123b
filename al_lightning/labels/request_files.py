"""Writing a request for people: a sheet, a labeling page, and Label Studio's tasks."""

import json
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from al_lightning.core.catalog import Preview, SampleId
from al_lightning.core.files import content_digest, write_whole
from al_lightning.labels import label_studio
from al_lightning.labels.classes import Classes
from al_lightning.labels.database import Database
from al_lightning.labels.files import SKIP, as_csv
from al_lightning.labels.people import SHEET, People
from al_lightning.labels.previews import as_cells, shown
from al_lightning.labels.requests import Item, Request, asked_in
from al_lightning.labels.round import Round
from al_lightning.labels.sheet_memory import note_move

PAGE = "request.html"
TASKS, CONFIG = "label-studio-tasks.json", "label-studio-config.xml"
EARLIER = "earlier"


def write_request(
    round_: Round,
    request: Request,
    people: People,
    preview: Callable[[SampleId], Preview],
    suggestions: Mapping[SampleId, tuple[str, float]],
) -> int:
    """Write the request's files, and return how many samples are in them.

    The files of earlier requests move to `earlier/`.

    Args:
        round_: has the request, and the pool.
        request: what to write.
        people: in whose folder.
        preview: gives what is shown for a sample's present id.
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
    previews = [shown(preview(item.now), 448) for item in items]
    files = {
        PAGE: page(request, items, classes, previews),
        # Without the mark, Excel reads UTF-8 as a local code page.
        SHEET: "\N{BYTE ORDER MARK}" + sheet(request, items, images, previews),
    }
    if images is not None or any(each["fields"] for each in previews):
        tasks = label_studio.tasks(items, images, request, [each["fields"] for each in previews])
        config = label_studio.config(classes, "image" if images else "text")
        files = {TASKS: tasks, CONFIG: config, **files}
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


def sheet(
    request: Request, items: Sequence[Item], images: Path | None, previews: Sequence[dict[str, Any]]
) -> str:
    cells = [
        as_cells(each["fields"]) or {"image": str(images / str(item.now)) if images else ""}
        for item, each in zip(items, previews, strict=True)
    ]
    names = [*dict.fromkeys(name for each in cells for name in each)]
    rows = [
        (i.sample, *(each.get(name, "") for name in names), i.suggestion, "", request.id, i.key)
        for i, each in zip(items, cells, strict=True)
    ]
    return as_csv(("sample_id", *names, "suggestion", "label", "al_request", "al_key"), rows)


def page(
    request: Request,
    items: Sequence[Item],
    classes: Sequence[str],
    previews: Sequence[dict[str, Any]],
) -> str:
    content = {
        "number": request.number + 1,
        "id": request.id,
        "classes": list(classes),
        "skip": SKIP,
        "items": [
            {"id": str(item.sample), "key": item.key, "suggestion": item.suggestion, **each}
            for item, each in zip(items, previews, strict=True)
        ],
    }
    template = resources.files("al_lightning.labels").joinpath("page.html").read_text("utf-8")
    # With no "<" in it, no name can end the script element that holds it.
    return template.replace("{{request}}", json.dumps(content).replace("<", "\\u003c"))
