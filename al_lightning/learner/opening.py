"""From a `Learner`'s arguments to its ledger and its model. Bad ones start no project."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from al_lightning.core.selector import Selector, checked_selector
from al_lightning.labels import Ledger
from al_lightning.labels.database import CACHE
from al_lightning.learner.default_model import DefaultModel
from al_lightning.learner.features import ArrayFeatures, ImageFeatures
from al_lightning.learner.model import Model
from al_lightning.project.directory import is_project, open_project, start_project


def with_default_model(
    samples: Any,
    classes: list[str],
    folder: Path,
    selector: Selector | None,
    encoder: str | os.PathLike[str] | None,
    size: int | None,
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
    pool: ArrayFeatures | ImageFeatures
    if root := _folder_of(samples):
        ledger = start_project(folder, classes, root)
        pool = ImageFeatures(root, ledger, os.fspath(encoder) if encoder else None, size, say)
    elif encoder or size:
        raise ValueError("encoder= and size= are for a folder of images.")
    else:
        pool = ArrayFeatures(samples)
        ledger = start_project(folder, classes, None)
    return ledger, DefaultModel(pool, folder, selector, seed), classes


def with_own_model(
    samples: Any,
    classes: list[str],
    folder: Path,
    selector: Selector | None,
    module: Any,
    size: int | None,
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
    root, selector = _folder_of(samples), selector and checked_selector(selector)
    model = OwnModel(samples, classes, module, selector, size, folder / CACHE, **scoring)
    return start_project(folder, [], root, named=False), model, model.class_names


def _folder_of(samples: Any) -> Path | None:
    if not isinstance(samples, str | os.PathLike):
        return None
    if not Path(samples).is_dir():
        raise FileNotFoundError(f"There is no folder {samples}.")
    return Path(samples)
