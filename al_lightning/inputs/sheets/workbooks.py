"""The worksheets of an Excel or OpenDocument workbook, as tables."""

import json
import shutil
import subprocess
import sys
import tempfile
import weakref
from functools import partial
from pathlib import Path
from typing import Any

from al_lightning.inputs.sheets import limits, workbook_process
from al_lightning.inputs.sheets.archives import check_unpacked_size, open_archive
from al_lightning.inputs.sheets.decoding import TextFile
from al_lightning.inputs.sheets.faults import BadFile, OverLimit, shortened
from al_lightning.inputs.sheets.grids import Cells, Grid, cells_in
from al_lightning.inputs.sheets.merged_cells import Merge, filled_down
from al_lightning.inputs.sheets.ods import merges_in_ods

_STRAY_CELLS = "Delete any stray cell far from the others, or save the worksheet as CSV"
_LIMITS = {
    "rows": (limits.MOST_ROWS, "rows"),
    "cells": (limits.MOST_WORKBOOK_CELLS, f"cells, counting blank ones. {_STRAY_CELLS}"),
    "memory": (limits.MOST_WORKBOOK_MEMORY, f"bytes of memory for a workbook. {_STRAY_CELLS}"),
}


def worksheets(path: Path) -> list[Grid]:
    """Those that are not empty."""
    suffix = path.suffix.lower()
    form = f"an {suffix[1:]} workbook"
    ods_merges: dict[str, list[Merge]] = {}
    if suffix != ".xls":
        with open_archive(path, form) as archive:
            check_unpacked_size(archive)
            if suffix == ".ods":
                ods_merges = merges_in_ods(archive, form)
    saved = _SavedWorksheets(path, form)
    return [
        Grid(partial(saved.rows, n, ods_merges.get(sheet["name"], sheet["merges"])), sheet["name"])
        for n, sheet in enumerate(saved.listed)
    ]


class _SavedWorksheets:
    """A CSV file for each worksheet, kept for as long as any table may still read it."""

    def __init__(self, path: Path, form: str) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="al-lightning-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.listed = _save(path, self._folder, form)

    def rows(self, number: int, merges: list[Merge]) -> Cells:
        rows = cells_in(TextFile(self._folder / str(number), "utf-8"), form="part of a worksheet")
        first_column = self.listed[number]["first_column"]
        yield from filled_down(rows, merges, first_column) if merges else rows


def _save(path: Path, folder: Path, form: str) -> list[dict[str, Any]]:
    most_rows = limits.MOST_ROWS + limits.MOST_ROWS_TO_HEADER
    arguments = [path, folder, limits.MOST_WORKBOOK_CELLS, most_rows, limits.MOST_WORKBOOK_MEMORY]
    # -P keeps the script's neighbours from shadowing modules of the standard library.
    command = [sys.executable, "-P", workbook_process.__file__, *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode == 0:
        result = json.loads(done.stdout.splitlines()[-1])
    elif b"memory allocation" in done.stderr:
        result = {"over": "memory"}
    else:
        result = {"damage": f"its reader stopped with the status {done.returncode}"}
    if "over" in result:
        raise OverLimit(*_LIMITS[result["over"]])
    if "damage" in result:
        raise BadFile(f"cannot be read as {form}: {shortened(result['damage']).rstrip('.')}")
    return result["worksheets"]
