"""An oracle whose answers come days later."""

import os
from collections.abc import Sequence
from pathlib import Path

from al_lightning.labels.importing import Imported, import_answers
from al_lightning.labels.ledger import Ledger
from al_lightning.labels.requests import SHEET

LEDGER = "ledger.sqlite"
INBOX = "answers"


class People:
    """Pass it as `oracle=`. The run writes its request into `folder`, and ends.

    Run the same script again once some answers are in. They can be typed into `request.csv`, put
    into `answers/` as sheets or Label Studio exports, or taken by `al-lightning import`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    @property
    def ledger_path(self) -> Path:
        return self.folder / LEDGER

    def collect(self, ledger: Ledger, images: Path | None) -> Sequence[tuple[Path, Imported]]:
        """Import what has been left in the folder. Returns the files that held news."""
        (self.folder / INBOX).mkdir(parents=True, exist_ok=True)
        # Office programs keep lock files beside an open sheet.
        inbox = [
            path
            for path in (self.folder / INBOX).iterdir()
            if not path.name.startswith((".", "~$"))
        ]
        sheets = [self.folder / SHEET, (self.folder / SHEET).with_suffix(".xlsx")]
        files = sorted(filter(Path.is_file, sheets + inbox), key=lambda path: path.stat().st_mtime)
        results = [(path, import_answers(ledger, path, images)) for path in files]
        return [(path, counts) for path, counts in results if counts.taken or counts.corrected]
