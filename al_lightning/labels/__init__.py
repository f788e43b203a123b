"""Labels cost money: where they are kept, and how they are bought."""

from al_lightning.core.oracle import OracleError
from al_lightning.labels.ledger import Entry, Ledger, LedgerError
from al_lightning.labels.people import People

__all__ = ["Entry", "Ledger", "LedgerError", "OracleError", "People"]
