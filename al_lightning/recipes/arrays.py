"""The recipe on arrays, which may need scaling or projecting."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from al_lightning.datamodules import PoolDataModule
from al_lightning.inputs.array import Array, is_sparse
from al_lightning.inputs.encoders import ArrayEncoder
from al_lightning.recipes.head import NetworkHead


class ArrayClassifier(nn.Module):
    """Takes rows as the user has them. Rows that are projected already go straight to the head."""

    centre: Tensor | None
    spread: Tensor | None
    axes: Tensor | None

    def __init__(self, encoder: ArrayEncoder, head: nn.Module) -> None:
        super().__init__()
        self.width, self.head = encoder.width, head
        for name in ("centre", "spread", "axes"):
            self.register_buffer(name, getattr(encoder, name))

    def forward(self, rows: Any) -> Tensor:
        if is_sparse(rows):
            rows = Array(rows, self.width).values
        elif not isinstance(rows, Tensor):
            rows = torch.from_numpy(np.array(rows, dtype=np.float32))
        if isinstance(self.head, NetworkHead):  # it was trained on rows as they were
            return self.head(rows)
        if self.axes is None or rows.shape[1] == self.width:
            rows = ArrayEncoder(self.width, self.centre, self.spread, self.axes)(rows)
        return self.head(rows)


class SparsePool(PoolDataModule):
    """Serves projected rows. Labels go by the sparse ones, which no other row affects."""

    def __init__(self, rows: Array, train: Any, **options: Any) -> None:
        self.rows = rows
        super().__init__(train, **options)

    @property
    def catalog(self) -> Array:
        return self.rows
