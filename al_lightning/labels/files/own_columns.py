"""Answers about a table of samples, which may name its columns or be a copy of it."""

from collections.abc import Sequence
from typing import NamedTuple

from al_lightning.inputs.tables.names import plain
from al_lightning.labels.files import columns


class OwnColumns(NamedTuple):
    """The columns of the table that the samples are in."""

    id: str | None
    label: str | None
    fields: Sequence[str]
    """Those that a sample is known by."""
    others: Sequence[str]

    def translate(self, cells: Sequence[str]) -> list[str]:
        """A header in our own names. One that would be misread is left blank."""
        header = [columns.column_name(cell) for cell in cells]
        given = [plain(cell) for cell in cells]
        others = set(map(plain, self.others))
        fields = [] if "al_key" in header else self._field_columns(given)
        for number, column in enumerate(fields):
            header[column] = f"{columns.FIELD}{number}"
        ids = [n for n, name in enumerate(header) if name == "sample_id" and name not in others]
        # In Label Studio's flat exports, `id` counts the tasks.
        taken = "id" if columns.LABEL_STUDIO in header else ""
        if "al_key" in header:
            ids = [n for n, name in enumerate(header) if name == "sample_id"]
        ids = ids or _where(given, self.id if plain(self.id or "") != taken else None)
        if not (ids or fields or "id" in (taken, *others, *map(plain, self.fields))):
            ids = _where(given, "id")
        header = ["" if name in columns.IDS else name for name in header]
        for column in ids:
            header[column] = "sample_id"
        labels = [n for n, name in enumerate(header) if name in columns.LABELS]
        if "al_key" not in header or not labels:
            labels += [n for n in _where(given, self.label) if n not in labels]
        if len(labels) > 1:
            for column in [n for n in labels if given[n] in others - {"label"}]:
                header[column] = ""
                labels.remove(column)
        if len(labels) == 1:
            header[labels[0]] = "label"
        return header

    def _field_columns(self, given: list[str]) -> list[int]:
        """Where the fields are, if they are all there."""
        found = [_where(given, field_header(name)) or _where(given, name) for name in self.fields]
        if len(found) == 1 and not found[0]:
            found = [_where(given, "text")]
        return [each[0] for each in found] if all(found) else []


def field_header(name: str) -> str:
    """The heading of a sample's field in a sheet, which no reader takes for something else."""
    return f"{name} (field)" if columns.column_name(name) in columns.MEANINGFUL else name


def _where(given: list[str], name: str | None) -> list[int]:
    return [n for n, each in enumerate(given) if name and each == plain(name)]
