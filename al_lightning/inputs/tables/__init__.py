"""Tables of samples: texts, or rows of mixed columns. Nothing here imports torch."""

from al_lightning.inputs.tables.opening import LatestTable, open_like, open_table
from al_lightning.inputs.tables.roles import Choices
from al_lightning.inputs.tables.sources import is_table
from al_lightning.inputs.tables.table import Table

__all__ = ["Choices", "LatestTable", "Table", "is_table", "open_like", "open_table"]
