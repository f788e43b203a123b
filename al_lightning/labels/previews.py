"""A sample as plain data, for a page, a sheet or another tool."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from al_lightning.core.catalog import Catalog, Preview, SampleId
from al_lightning.inputs.tables import Table
from al_lightning.labels.files import field_header

_MOST_IN_A_CELL = 32_000  # a spreadsheet would break a longer one over several rows


def shown(preview: Preview, side: int) -> dict[str, Any]:
    """Its `fields` as pairs of texts, and its `picture` as an address, at most `side` large."""
    if preview is None or isinstance(preview, Mapping):
        return {"picture": "", "fields": [*(preview or {}).items()]}
    small = preview.copy()
    small.thumbnail((side, side))
    small.save(encoded := io.BytesIO(), "JPEG", quality=88)
    address = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
    return {"picture": address, "fields": []}


def as_cells(fields: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Under headings that no reader takes for something else."""
    return {
        field_header(name): text if len(text) <= _MOST_IN_A_CELL else text[:_MOST_IN_A_CELL] + "…"
        for name, text in fields
    }


def with_fields(
    header: Sequence[str], rows: Iterable[Sequence[Any]], catalog: Catalog | None
) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
    """A listing whose rows start with an id. A table's ids say little, so its fields are added."""
    if not isinstance(table := catalog, Table):
        return header, rows

    def cells(sample: SampleId | None) -> Iterable[str]:
        fields = table.preview(sample) if sample is not None and sample in table else {}
        return as_cells(fields.items()).values() or [""] * len(table.kinds)

    names = (field_header(name) for name in table.kinds)
    names = (f"{name} (field)" if name in header else name for name in names)
    return [*header, *names], (
        [*row, *cells(None if "use" in header and row[2] == "missing" else row[0])] for row in rows
    )
