"""What a pass over the pool returns."""

from dataclasses import dataclass

import torch
from torch import Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector


@dataclass(frozen=True)
class ScoredPool:
    """Only rank 0 has the tensors of `scan`, so only it can pick.

    Attributes:
        positions: of the scan's rows in the pool.
        device: where the selector is to run.
        own_logits: this rank's (positions, logits), if the next cycle can compare with them.
    """

    selector: Selector
    positions: Tensor
    scan: Scan
    device: torch.device
    seed: int
    own_logits: tuple[Tensor, Tensor] | None = None

    def pick(self, count: int, passed: Tensor) -> Tensor:
        """Up to `count` positions, as if those in `passed` had labels already."""
        scan, device = self.scan, self.device
        labeled = scan.labeled | torch.isin(self.positions, passed)
        on_device = Scan(
            {name: tensor.to(device) for name, tensor in scan.tensors.items()},
            labeled.to(device),
            scan.task,
            None if scan.labels is None or len(passed) else scan.labels.to(device),
        )
        return self.positions[
            self.selector(on_device, min(count, int((~labeled).sum())), self.seed)
        ]

    def score_means(self, picks: Tensor) -> dict[str, float]:
        """The mean of each named part of the score, over the pool and over the picks."""
        parts = {n: each for n, each in self.scan.tensors.items() if n.startswith("score_")}
        picked = torch.isin(self.positions, picks) if parts else None
        means = {f"pool_{name}": float(each.mean()) for name, each in parts.items()}
        return means | {
            f"picked_{name}": float(each[picked].mean()) for name, each in parts.items()
        }
