"""A script that saves each worksheet of a workbook as CSV, and prints what it saved as JSON.

Calamine holds a worksheet as a full rectangle, and aborts the process when that does not fit. So
it gets a process of its own, which imports nothing of this package and starts quickly.
"""

import csv
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def save_worksheets(path: Path, folder: Path, most_cells: int, most_rows: int) -> dict[str, Any]:
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

    def as_text(value: object) -> object:
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return value.value if isinstance(value, CellError) else value

    workbook = CalamineWorkbook.from_path(path)
    has_merges = path.suffix.lower() != ".ods"
    saved: list[dict[str, Any]] = []
    cells = 0
    for listed in workbook.sheets_metadata:
        if listed.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = workbook.get_sheet_by_name(listed.name, load_merged_cells=has_merges)
        if sheet.start is None or sheet.end is None:
            continue
        cells += (sheet.end[0] + 1) * (sheet.end[1] + 1)
        if sheet.end[0] >= most_rows or cells > most_cells:
            return {"over": "rows" if sheet.end[0] >= most_rows else "cells"}
        with (folder / str(len(saved))).open("w", encoding="utf-8", newline="") as file:
            rows = sheet.iter_rows(preserve_errors=True)
            csv.writer(file).writerows(map(as_text, row) for row in rows)
        ranges = sheet.merged_cell_ranges if has_merges else []
        merges = [(top, bottom, left) for (top, left), (bottom, _) in ranges if bottom > top]
        saved.append({"name": listed.name, "first_column": sheet.start[1], "merges": merges})
        del sheet, rows
    return {"worksheets": saved} if workbook.sheet_names else {"damage": "it has no worksheets"}


def limit_memory(most: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # a lower limit is already set, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (most, most))


def main(path: str, folder: str, most_cells: str, most_rows: str, most_memory: str) -> None:
    limit_memory(int(most_memory))
    try:
        result = save_worksheets(Path(path), Path(folder), int(most_cells), int(most_rows))
    except MemoryError:
        result = {"over": "memory"}
    except BaseException as error:  # a panic in Rust is no Exception
        too_wide = "limit exceeded" in str(error)  # calamine's own, which is above ours
        result = {"over": "cells"} if too_wide else {"damage": str(error)[:1000]}
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
