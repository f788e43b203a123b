"""For Label Studio: the tasks and the config that go in."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from al_lightning.labels.requests import Item, Request

CONTROL = "label"
# A project prefills only from the first version that it was given, so this never changes.
_MODEL_VERSION = "al_lightning"


def config(classes: Sequence[str]) -> str:
    # Label Studio reads a value that starts with $ as a variable. An alias is what it stores.
    choices = "".join(
        f"    <Choice value={quoteattr(name.replace('$', '＄'))} alias={quoteattr(name)}/>\n"
        if "$" in name
        else f"    <Choice value={quoteattr(name)}/>\n"
        for name in classes
    )
    return (
        '<View>\n  <Image name="image" value="$image"/>\n'
        f'  <Choices name="{CONTROL}" toName="image" choice="single" required="true">\n'
        f"{choices}  </Choices>\n</View>\n"
    )


def tasks(items: Sequence[Item], root: Path, request: Request) -> str:
    """Images are served from below the parent of `root`, as a storage cannot be the top itself."""
    listed: list[dict[str, Any]] = []
    for item in items:
        address = quote(f"{root.name}/{item.now}")
        data = {
            "image": f"/data/local-files/?d={address}",
            "sample_id": item.sample,
            "al_round": request.number + 1,
            "al_request": request.id,
            "al_key": item.key,
        }
        listed.append({"data": data})
        if item.suggestion is not None:
            choice = {
                "from_name": CONTROL,
                "to_name": "image",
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
