"""The model of the previous cycle, which COD compares with."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.func import functional_call

from al_lightning.callbacks.predictor import Predictor

MOST_KEPT_VALUES = 2**27  # 512 MB on each rank


class LastCycle:
    """Its weights, and where they are small, its logits for this rank's share of the pool.

    The logits spare a second pass. Only the weights are checkpointed, as they can stand in: after
    a resume, for dense outputs, and for samples that were not scored last time.
    """

    def __init__(
        self, weights: dict[str, Tensor] | None = None, kept: tuple[Tensor, Tensor] | None = None
    ) -> None:
        self.weights, self._kept = weights, kept

    @classmethod
    def of(cls, predictor: Predictor, kept: tuple[Tensor, Tensor] | None) -> Self:
        """The model as it is now, with its (sorted positions, logits) if there are any."""
        tensors = [*predictor.named_parameters(), *predictor.named_buffers()]
        return cls({name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors}, kept)

    def kept_logits(self, positions: Tensor) -> Tensor | None:
        if self._kept is None:
            return None
        known, logits = self._kept
        rows = torch.searchsorted(known, positions).clamp_max(len(known) - 1)
        return logits[rows] if torch.equal(known[rows], positions) else None

    def network(self, predictor: Predictor, device: torch.device) -> Any:
        """A function from inputs to last cycle's logits."""
        assert self.weights is not None
        weights = {name: tensor.to(device) for name, tensor in self.weights.items()}
        return lambda inputs: functional_call(predictor, weights, (inputs,))["logits"]
