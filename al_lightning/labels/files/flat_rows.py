"""From the cells of a sheet's row, or of a record of JSON-MIN, to a Row."""

from collections.abc import Callable, Sequence

from al_lightning.labels.files import columns
from al_lightning.labels.files.fields import as_typed, label_studio_user, utc_time
from al_lightning.labels.files.rows import Row, outcome_of

RowMaker = Callable[[str, list[str], str, tuple[str, ...]], Row]
"""Takes the place, the cells, the sample and the choices."""


def row_maker(header: Sequence[str], label_studio: bool) -> RowMaker:
    """Looks for the columns once, so that a million rows pay only for those that are there."""

    def column(*names: str) -> Callable[[list[str]], str] | None:
        """Reads the first of these columns that is filled in."""
        positions = [header.index(name) for name in names if name in header]

        def read(cells: list[str]) -> str:
            for position in positions:
                if cell := cells[position].strip():
                    return cell
            return ""

        return read if positions else None

    author, key, use = column(*columns.AUTHORS), column("al_key"), column("use")
    request, new_class = column(*columns.REQUESTS), column("new_class")
    submitted, ground_truth = column(columns.LABEL_STUDIO), column("ground_truth")
    time = column(
        *columns.TIMES,
        *(columns.LABEL_STUDIO_TIMES if label_studio else ()),
        # In a sheet of any other kind, it may be when the photo was taken.
        *(("time",) if author or key or use else ()),
    )
    fields = field_columns(header)
    person = label_studio_user if label_studio else as_typed

    def make(place: str, cells: list[str], sample: str, choices: tuple[str, ...]) -> Row:
        choices, outcome = outcome_of(
            choices, "empty" if submitted and submitted(cells) else "untouched"
        )
        return Row(
            place,
            sample,
            choices,
            outcome,
            new_class(cells).lower() == "yes" if new_class else False,
            as_typed(request(cells)) if request else "",
            as_typed(key(cells)) if key else "",
            person(author(cells)) if author else "",
            utc_time(time(cells)) if time else "",
            ground_truth(cells).lower() == "true" if ground_truth and label_studio else False,
            use(cells).lower() == "validation" if use else False,
            fields=tuple(cells[column] for column in fields) if fields else (),
        )

    return make


def field_columns(header: Sequence[str]) -> list[int]:
    """Those that say which sample a row means, if no id does."""
    if "sample_id" in header:
        return []
    count = sum(name.startswith(columns.FIELD) for name in header)
    return [header.index(f"{columns.FIELD}{number}") for number in range(count)]
