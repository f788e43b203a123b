"""What calamine does not tell about an OpenDocument workbook."""

import zipfile
from collections import defaultdict

from al_lightning.inputs.sheets.faults import OverLimit
from al_lightning.inputs.sheets.limits import MOST_COLUMNS, MOST_ODS_ROWS
from al_lightning.inputs.sheets.merged_cells import Merge
from al_lightning.inputs.sheets.xml_tags import tags_in

_CELLS = ("table:table-cell", "table:covered-table-cell")


def merges_in_ods(archive: zipfile.ZipFile, form: str) -> dict[str, list[Merge]]:
    """By worksheet. Also refuses cells so far out that calamine would silently drop them."""
    merges: dict[str, list[Merge]] = defaultdict(list)
    sheet, row, next_row, column = "", 0, 0, 0
    with archive.open("content.xml") as file:
        for _, tag, attributes in tags_in(file, form):
            if tag in _CELLS:
                if (span := _count(attributes, "table:number-rows-spanned")) > 1:
                    merges[sheet].append((row, row + span - 1, column))
                column += _count(attributes, "table:number-columns-repeated")
                if "office:value-type" in attributes:  # blank ones repeat to the sheet's edge
                    _check_extent(next_row, column)
            elif tag == "table:table-row":
                row, column = next_row, 0
                next_row += _count(attributes, "table:number-rows-repeated")
            elif tag == "table:table":
                sheet, next_row = attributes.get("table:name", ""), 0
    return merges


def _check_extent(rows: int, columns: int) -> None:
    if rows > MOST_ODS_ROWS:
        raise OverLimit(MOST_ODS_ROWS, "rows in a worksheet")
    if columns > MOST_COLUMNS:
        raise OverLimit(MOST_COLUMNS, "columns")


def _count(attributes: dict[str, str], name: str) -> int:
    text = attributes.get(name, "")
    return int(text[:20]) if text.isdecimal() else 1
