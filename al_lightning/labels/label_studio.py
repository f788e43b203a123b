"""Label Studio's formats: tasks and their config going in, and image addresses coming back."""

import json
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.sax.saxutils import quoteattr

if TYPE_CHECKING:
    from al_lightning.labels.requests import Item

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


def tasks(items: Sequence["Item"], root: Path, round_number: int) -> str:
    """Images are served from below the parent of `root`, as a storage cannot be the top itself."""
    listed: list[dict[str, Any]] = []
    for item in items:
        address = quote(f"{root.name}/{item.renamed or item.sample}")
        data = {
            "image": f"/data/local-files/?d={address}",
            "sample_id": item.sample,
            "al_round": round_number,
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


def path_in(address: str) -> tuple[str, bool]:
    """The path behind an image's address, and whether an upload has cost it its folder."""
    if "/data/local-files/?" in address:
        return parse_qs(urlsplit(address).query).get("d", [""])[0], False
    if "/data/upload/" in address:
        address = PurePosixPath(unquote(urlsplit(address).path)).name
    if uploaded := re.fullmatch(r"[0-9a-f]{8}-([^/]+)", address):
        return uploaded[1], True
    return address, False


def uploaded_name(path: str) -> str:
    """What is left of a file's name after an upload."""
    return re.sub(r"[^-\w.]", "", PurePosixPath(path).name.strip().replace(" ", "_"))
