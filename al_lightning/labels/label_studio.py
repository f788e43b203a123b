"""For Label Studio: the tasks and the config that go in."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from al_lightning.labels.requests import Item, Request

CONTROL = "label"
# A project prefills only from the first version that it was given, so this never changes.
_MODEL_VERSION = "al_lightning"


def config(classes: Sequence[str], kind: Literal["image", "text"] = "image") -> str:
    # Label Studio reads a value that starts with $ as a variable. An alias is what it stores.
    choices = "".join(
        f"    <Choice value={quoteattr(name.replace('$', '＄'))} alias={quoteattr(name)}/>\n"
        if "$" in name
        else f"    <Choice value={quoteattr(name)}/>\n"
        for name in classes
    )
    return (
        f'<View>\n  <{kind.title()} name="{kind}" value="${kind}"/>\n'
        f'  <Choices name="{CONTROL}" toName="{kind}" choice="single" required="true">\n'
        f"{choices}  </Choices>\n</View>\n"
    )


def tasks(
    items: Sequence[Item],
    root: Path | None,
    request: Request,
    fields: Sequence[Sequence[tuple[str, str]]] = (),
) -> str:
    """Of the images in `root`, or with no root, of each item's fields as one text."""
    listed: list[dict[str, Any]] = []
    for item, pairs in zip_longest(items, fields):
        if root:  # it is served from its parent, as a storage cannot be the top itself
            kind, value = "image", "/data/local-files/?d=" + quote(f"{root.name}/{item.now}")
        else:
            lines = (f"{name}: {text}" if len(pairs) > 1 else text for name, text in pairs)
            kind, value = "text", "\n".join(lines)
        data = {
            kind: value,
            "sample_id": item.sample,
            "al_round": request.number + 1,
            "al_request": request.id,
            "al_key": item.key,
        }
        listed.append({"data": data})
        if item.suggestion is not None:
            choice = {
                "from_name": CONTROL,
                "to_name": kind,
                "type": "choices",
                "value": {"choices": [item.suggestion]},
            }
            listed[-1]["predictions"] = [
                {"model_version": _MODEL_VERSION, "score": item.confidence, "result": [choice]}
            ]
    return json.dumps(listed, indent=1)


def settings(root: Path) -> str:
    return (
        "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and\n"
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT set to {root.parent}\n"
        f"Add a Local Files storage for {root} to its project, and do not sync it."
    )
