"""A project in numbers, for `status` and the report."""

from collections import Counter
from typing import NamedTuple

from al_lightning.core.catalog import Catalog
from al_lightning.labels.ledger import Ledger
from al_lightning.labels.schema import unpack
from al_lightning.labels.validation import advice


class Summary(NamedTuple):
    requests: int
    labels: int
    training: int
    corrections: int
    """Answers that changed what their author had said of a sample."""
    pending: int
    skipped: int
    disputed: int
    retired: int
    gone: int
    """Labeled, but no longer in the pool."""
    classes: Counter[str]
    people: Counter[str]
    """How many samples each has answered for."""
    advice: str


def summarise(ledger: Ledger, catalog: Catalog) -> Summary:
    recorded, classes = ledger.samples_in(catalog), ledger.class_table()
    in_use = [each for each in recorded if each.in_use]
    states = Counter(each.state for each in recorded if not each.missing)
    counts = Counter(dict.fromkeys(classes.names, 0))
    counts.update(
        str(unpack(classes.shown(s.label))) for s in in_use if isinstance(s.label, int | str)
    )
    with ledger.transaction() as db:
        (requests,) = db.execute("SELECT COUNT(*) FROM requests").fetchone()
        (corrections,) = db.execute(
            "SELECT COUNT(*) FROM (SELECT label, LAG(label) OVER (PARTITION BY sample, author "
            "ORDER BY time, id) AS before FROM answers) WHERE label != before"
        ).fetchone()
        people = "SELECT author, COUNT(DISTINCT sample) FROM answers WHERE author != '' GROUP BY 1"
        return Summary(
            requests=requests,
            labels=len(in_use),
            training=sum(not each.validation for each in in_use),
            corrections=corrections,
            pending=sum(
                s.state == "open" and s.request is not None and not s.missing for s in recorded
            ),
            skipped=states["skipped"],
            disputed=states["disputed"],
            retired=states["retired"],
            gone=sum(each.state == "labeled" and each.missing for each in recorded),
            classes=counts,
            people=Counter(dict(db.execute(people))),
            advice=advice(db, recorded),
        )
