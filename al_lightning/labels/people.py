"""An oracle whose answers come days later."""

import os
from collections.abc import Iterator
from pathlib import Path

from al_lightning.core.catalog import Catalog
from al_lightning.labels.database import LEDGER, Database
from al_lightning.labels.importing import Options, import_answers, sheet_file

SHEET, INBOX = "request.csv", "answers"


class People:
    """Pass it as `oracle=`. The run writes its request into `folder`, and ends.

    Run the same script again once some answers are in. They can be typed into `request.csv`, put
    into `answers/` as label files of any kind, or taken by `al-lightning import`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    @property
    def ledger_path(self) -> Path:
        return self.folder / LEDGER

    def collect(self, ledger: Database, catalog: Catalog) -> Iterator[str]:
        """Import the files in the folder that are new or changed, and say what each did."""
        (self.folder / INBOX).mkdir(parents=True, exist_ok=True)
        # Office programs keep lock files beside an open sheet, and Windows leaves its own.
        inbox = [
            path
            for path in (self.folder / INBOX).iterdir()
            if not path.name.lower().startswith((".", "~$", "desktop.ini", "thumbs.db"))
        ]
        sheets = [(self.folder / SHEET).with_suffix(s) for s in (".csv", ".xlsx", ".xls", ".ods")]
        files = [path for path in sheets + inbox if path.is_file() and path.stat().st_size]
        for path in sorted(files, key=lambda path: path.stat().st_mtime):
            file = sheet_file(path, ledger)
            with ledger.transaction() as db:
                if (last := file.last_import(db)) and last.digest == file.digest:
                    continue
            try:
                changes = import_answers(ledger, catalog, path, Options())
            except ValueError as error:
                raise ValueError(
                    f"{error}\nMend that file, or move it out of {self.folder}."
                ) from None
            if changes.has_news:
                yield f"From {path}: {changes}"
