"""Labels cost money: where they are kept, and how they are asked for."""

from al_lightning.core.labels import Labels
from al_lightning.core.oracle import OracleError
from al_lightning.labels.changes import Changes
from al_lightning.labels.ledger import Entry, Ledger
from al_lightning.labels.people import People
from al_lightning.labels.requests import Request
from al_lightning.labels.schema import LedgerError

__all__ = [
    "Changes",
    "Entry",
    "Labels",
    "Ledger",
    "LedgerError",
    "OracleError",
    "People",
    "Request",
]
