"""A project's folder and settings. Nothing here imports torch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from al_lightning.core.text import loosen
from al_lightning.labels.importing import with_new_classes
from al_lightning.labels.ledger import Ledger
from al_lightning.labels.people import LEDGER

MODEL, REPORT, CACHE = "model.pt", "report.html", "cache"


class Project:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        path = self.folder / LEDGER
        if not (path.is_file() and path.stat().st_size and Ledger(path).settings()):
            raise ValueError(
                f"There is no project in {folder}. Start one with: al-lightning next IMAGES "
                f"--project {folder} --classes A,B"
            )
        self.ledger = Ledger(path)

    @classmethod
    def updated(cls, folder: Path, images: Path | None, classes: Sequence[str]) -> "Project":
        """The project with these classes added; if there is none, a new one on these images."""
        if images is not None and not images.is_dir():
            raise FileNotFoundError(f"There is no folder {images}.")
        if len({loosen(name) for name in classes}) < len(classes):
            raise ValueError(f"--classes names a class twice: {', '.join(classes)}.")
        if images is not None and (len(classes) >= 2 or not (folder / LEDGER).exists()):
            if len(classes) < 2:
                raise ValueError(
                    "A new project needs two or more classes, as in --classes cat,dog."
                )
            ledger = Ledger(folder / LEDGER, create=True)
            with ledger.transaction(write=True):
                if not ledger.settings():
                    ledger.update_settings(
                        by_content=True, classes=list(classes), **_place(images, folder)
                    )
        project = cls(folder)
        with project.ledger.transaction(write=True):
            known = project.settings["classes"] or []
            if (extended := with_new_classes(known, classes)) != known:
                project.ledger.update_settings(classes=extended)
        return project

    @property
    def settings(self) -> dict[str, Any]:
        return self.ledger.settings()

    @property
    def images(self) -> Path | None:
        """Beside the project as before, if the two were moved together; or else where it was."""
        settings = self.settings
        if (
            "images_from_here" in settings
            and (beside := self.folder.resolve() / settings["images_from_here"]).is_dir()
        ):
            return beside.resolve()
        return settings["images"] and Path(settings["images"])

    def move_images(self, images: Path) -> None:
        self.ledger.update_settings(**_place(images, self.folder))

    @contextmanager
    def alone(self) -> Iterator[None]:
        """For commands that train. Importing needs only the ledger's own transaction."""
        from filelock import FileLock, Timeout

        if not self.settings.get("by_content"):
            raise ValueError(
                f"{self.folder} belongs to a script with Acquisition: run that script."
            )
        lock = FileLock(f"{self.ledger.path}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise ValueError(
                f"Another command is at work in {self.folder}. Try again when it ends."
            ) from None
        try:
            yield
        finally:
            lock.release()


def _place(images: Path, folder: Path) -> dict[str, str]:
    return {
        "images": str(images.resolve()),
        "images_from_here": os.path.relpath(images.resolve(), folder.resolve()),
    }
