"""From a `Learner`'s arguments to its ledger and its model. Bad ones start no project."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch.utils.data import Dataset

from al_lightning.core.catalog import Catalog
from al_lightning.core.selector import Selector, checked_selector
from al_lightning.inputs.array import Array
from al_lightning.inputs.encoders import ArrayEncoder, Encoder, ImageEncoder, TableEncoder
from al_lightning.inputs.encoders.base import located
from al_lightning.inputs.tables import Choices, LatestTable, is_table
from al_lightning.labels import Ledger
from al_lightning.labels.database import CACHE
from al_lightning.labels.whereabouts import folder_catalog
from al_lightning.learner.default_model import DefaultModel
from al_lightning.learner.embedded import EmbeddedPool
from al_lightning.learner.model import Model
from al_lightning.learner.names import remember
from al_lightning.project.directory import is_project, open_project, start_on_table, start_project
from al_lightning.recipes.source import source_pair

_RELEASED_SIZE_ON_CPU = 112


class Encoding(NamedTuple):
    """What the user said about the encoder. None means as the project had it."""

    name: str | None
    size: int | None
    exact: bool | None
    seconds: float


class HeadStart(NamedTuple):
    """What the user said about knowledge that costs no label. None means as the project had it."""

    names: bool | str | None
    descriptions: Mapping[str, str] | None
    source: Any

    def checked(self, own_model: bool) -> Self:
        if not isinstance(self.names, bool | str | None):
            raise ValueError(
                "names is True, False or a model's name. Class names go in classes=, and words "
                "about them in descriptions=."
            )
        texts = self.descriptions or {}
        if not (isinstance(texts, Mapping) and all(isinstance(t, str) for t in texts.values())):
            raise ValueError("descriptions must map class names to texts.")
        if has_source := self.source is not None and self.source is not False:
            source_pair(self.source)
        if own_model and (self.names or texts or has_source):
            raise ValueError("names=, descriptions= and source= are for the default model.")
        return self

    def give_to(
        self, model: Model, ledger: Ledger, numbered: list[str], say: Callable[[str], None]
    ) -> None:
        if isinstance(model, DefaultModel):
            if self.names or self.descriptions:
                model.names.require_readable(model.catalog())
            remember(ledger, self.names, self.descriptions or {})
            if self.source is not None:
                model.source.keep(self.source, ledger, numbered, say)


def with_default_model(
    samples: Any,
    classes: list[str],
    folder: Path,
    selector: Selector | None,
    encoding: Encoding,
    choices: Choices,
    seed: int,
    say: Callable[[str], None],
) -> tuple[Ledger, Model, list[str]]:
    if selector is not None and (
        lacking := set(checked_selector(selector).needs) - {"features", "logits"}
    ):
        raise ValueError(
            f"{type(selector).__name__} needs {lacking.pop()}, and the default model gives only "
            "features and logits."
        )
    catalog: Callable[[], Catalog]
    encoder: Encoder
    if is_table(samples):
        if encoding.size:
            raise ValueError("A size is for a folder of images, not for a table.")
        ledger, table = start_on_table(folder, classes, samples, choices)
        catalog = LatestTable(table, ledger.classes)
        encoder = TableEncoder(**_chosen(TableEncoder, encoding, ledger, say), cache=folder / CACHE)
    elif root := _folder_of(samples, choices):
        ledger = start_project(folder, classes, root)
        catalog = partial(folder_catalog, ledger, root.resolve())
        encoder = ImageEncoder(**_chosen(ImageEncoder, encoding, ledger, say), cache=folder / CACHE)
    elif isinstance(samples, Dataset):
        raise ValueError(
            "A Dataset needs model=. The default model takes a folder, a table, texts or features."
        )
    elif encoding.name or encoding.size:
        raise ValueError("encoder= and size= are for images or texts, not for an array.")
    else:
        array = Array(samples)
        array.keys(array.ids)  # so that the ledger can note their order
        catalog, encoder, ledger = (
            lambda: array,
            ArrayEncoder(),
            start_project(folder, classes, None),
        )
    pool = EmbeddedPool(catalog, encoder, encoding.seconds)
    return ledger, DefaultModel(pool, folder, selector, seed), classes


def with_own_model(
    samples: Any,
    classes: list[str],
    folder: Path,
    selector: Selector | None,
    module: Any,
    size: int | None,
    choices: Choices,
    **scoring: Any,
) -> tuple[Ledger, Model, list[str]]:
    from al_lightning.learner.own_model import OwnModel  # it loads Lightning

    if not classes and is_project(folder):
        table = (ledger := open_project(folder)).class_table()
        settings = ledger.settings()
        numbered = (
            settings.get("logits") or settings.get("plan", {}).get("classes") or range(len(table))
        )
        classes = [*map(table.name, numbered)]
    if isinstance(samples, str | os.PathLike) and not Path(samples).exists():
        raise FileNotFoundError(f"There is no file or folder {samples}.")
    is_frame = is_table(samples) and not isinstance(samples, list | tuple)
    if is_frame and not hasattr(samples, "with_format"):  # Hugging Face's Dataset is also torch's
        raise ValueError(
            "With model=, pass a table as TableDataModule(table, ...), whose collate_fn or "
            "eval_transform turns its rows into your model's inputs."
        )
    root, selector = _folder_of(samples, choices), selector and checked_selector(selector)
    model = OwnModel(samples, classes, module, selector, size, folder / CACHE, **scoring)
    return start_project(folder, [], root, named=False), model, model.class_names


def _folder_of(samples: Any, choices: Choices) -> Path | None:
    if given := [name for name, value in choices._asdict().items() if value is not None]:
        raise ValueError(f"{given[0]} is for a table that the default model reads.")
    return Path(samples) if isinstance(samples, str | os.PathLike) else None


def _chosen(
    kind: type[Encoder], said: Encoding, ledger: Ledger, say: Callable[[str], None]
) -> dict[str, Any]:
    """The encoder's arguments. The project's own serve where none is given."""
    settings = ledger.settings()
    before = settings.get("encoding") or {
        "kind": ImageEncoder.kind,
        "name": settings.get("encoder"),
    }
    if "encoding" not in settings and (size := settings.get("size")):
        if size == _RELEASED_SIZE_ON_CPU and not (said.size or Path(before["name"]).is_file()):
            say(f"Images are now encoded larger than {size} pixels. --size {size} keeps that size.")
        else:
            before["size"] = size
    chosen = before if before.pop("kind") == kind.kind else {}
    if said.name and located(said.name) != chosen.get("name"):
        chosen = {"name": said.name, "exact": chosen.get("exact", False)}
    given = {"size": said.size, "exact": said.exact}
    return chosen | {name: value for name, value in given.items() if value is not None}
