"""Kernel ridge regression, and the choice of its rows when there are too many."""

import torch
from torch import Tensor

from al_lightning.ops.distances import off_mps


class Ridge:
    """Factorises a kernel among the known rows once, to fit any number of targets."""

    def __init__(self, among_known: Tensor, ridge: float) -> None:
        system = off_mps(among_known).clone()
        system.diagonal().add_(ridge)
        self._factor = torch.linalg.cholesky(system)

    def weights(self, targets: Tensor) -> Tensor:
        """Those by which the kernel to the known rows predicts the targets."""
        return torch.cholesky_solve(off_mps(targets), self._factor).to(targets.device)

    def left_out(self, targets: Tensor) -> Tensor:
        """The error at each known row of a fit to all the others."""
        own = torch.cholesky_inverse(self._factor).diagonal().to(targets.device)
        return self.weights(targets) / own[:, None]

    def evidence(self, targets: Tensor) -> float:
        """The log likelihood of centred one-hot rows at their best scale, less a constant."""
        count, classes = targets.shape
        misfit = (targets * self.weights(targets)).sum().clamp_min(1e-9).log()
        return (1 - classes) * (
            count * float(misfit) / 2 + float(self._factor.diagonal().log().sum())
        )


def fair_part(classes: Tensor, most: int) -> Tensor:
    """The places of up to so many labels, at random. The largest classes lose theirs first.

    A class of -1 is no label.
    """
    order = torch.randperm(len(classes), generator=torch.Generator().manual_seed(0))
    order = order[classes.cpu()[order] >= 0]
    by_class, among = classes.cpu()[order].sort(stable=True)
    ranks = torch.arange(len(order)) - torch.searchsorted(by_class, by_class)
    return order[among[ranks.argsort(stable=True)[:most]]].sort().values.to(classes.device)
