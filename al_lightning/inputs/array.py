"""The rows of a user's array, dense or sparse."""

from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from al_lightning.core.scan import checked_features
from al_lightning.core.text import brief
from al_lightning.inputs.items import Items


class Array(Items):
    """`values` is a float32 copy, as keys that were read once must stay true."""

    def __init__(self, values: Any, width: int | None = None, name: str = "samples") -> None:
        self.is_sparse = is_sparse(values)
        self.values: Any
        if self.is_sparse:
            self.values = _checked_sparse(values, name, width)
        else:
            rows = checked_features(values, name, width).numpy()  # it copies all but a tensor
            self.values = rows.copy() if torch.is_tensor(values) else np.ascontiguousarray(rows)
        read = self._sparse_row if self.is_sparse else self.values.__getitem__
        super().__init__(read, range(self.values.shape[0]), random=False)

    def as_dataset(self) -> Any:
        """Of dense rows."""
        if self.is_sparse:
            raise ValueError(
                "A datamodule needs dense rows. Make the project on samples.toarray()."
            )
        return TensorDataset(torch.from_numpy(self.values))

    def _sparse_row(self, row: int) -> Any:
        cells = slice(*self.values.indptr[row : row + 2])
        return self.values.indices[cells].astype(np.int64), self.values.data[cells]


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsr")


def _checked_sparse(values: Any, name: str, width: int | None) -> Any:
    from scipy.sparse import csr_array

    rows = csr_array(values, dtype=np.float32, copy=True)
    if rows.ndim != 2 or 0 in rows.shape or rows.shape[1] != (width or rows.shape[1]):
        raise ValueError(f"{name} must have shape (samples, {width or 'width'}), not {rows.shape}.")
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if len(cells := np.flatnonzero(~np.isfinite(rows.data))):
        broken = np.unique(np.searchsorted(rows.indptr, cells, "right") - 1).tolist()
        raise ValueError(f"{name} has NaN or infinite values in rows {brief(broken)}.")
    return rows
