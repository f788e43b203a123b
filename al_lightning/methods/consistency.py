"""The base of methods that pull a noisy prediction towards a target for the same sample."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.methods.base import Method
from al_lightning.ops.nested import map_floats
from al_lightning.ops.ramps import ramp_down, ramp_up


class Consistency(Method):
    """The supervised loss plus a ramped, weighted mean squared error between probabilities.

    The papers divide the supervised loss by the whole batch, and scale their weight by the share
    of labeled samples. With a mean over the labeled ones, their `w_max` is our `weight` as it is.

    Args:
        network: maps a batch of inputs to logits.
        weight: the full weight of the consistency term. That term is a mean over classes, so the
            default grows with their number.
        ramp_up: the share of each cycle over which the weight rises from zero.
        noise: Gaussian noise on float inputs, relative to the spread of each entry in the batch.
        beta1_ramp_down: the last share of each cycle over which Adam's β1 falls to 0.5.
    """

    weight_per_class = 1.0

    def __init__(
        self,
        network: nn.Module,
        *,
        weight: float | None = None,
        ramp_up: float = 0.3,
        noise: float = 0.15,
        beta1_ramp_down: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(network, **options)
        self.weight, self.ramp_up, self.noise = weight, ramp_up, noise
        self.beta1_ramp_down = beta1_ramp_down

    def noisy(self, *views: Any) -> list[Any]:
        def add_noise(x: Tensor) -> Tensor:
            spread = (x - x.mean(0)).square().mean(0).sqrt()
            return torch.addcmul(x, torch.randn_like(x), spread, value=self.noise)

        return [map_floats(add_noise, view) if self.noise else view for view in views]

    def predictions(self, logits: Sequence[Tensor]) -> list[Tensor]:
        return [self.task.predictions(each.float()) for each in logits]

    def consistency(self, predictions: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        """The weighted term, as one mean over the labeled and the unlabeled samples."""
        pairs = zip(predictions, targets, strict=True)
        error = sum(F.mse_loss(ours, target, reduction="sum") for ours, target in pairs)
        weight = (
            self.weight_per_class * predictions[0].shape[1] if self.weight is None else self.weight
        )
        return self._ramp() * weight * error / sum(each.numel() for each in predictions)

    @torch.compiler.disable
    def _ramp(self) -> Tensor:
        # A tensor, since a compiled step would be compiled again for each new float.
        untrained = self.ramp_up and not self.progress
        return torch.tensor(0.0 if untrained else ramp_up(self.progress, self.ramp_up))

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for group in optimizer.param_groups if self.beta1_ramp_down else ():
            if "betas" in group:
                start, fall = (
                    optimizer.defaults["betas"][0],
                    ramp_down(self.progress, self.beta1_ramp_down),
                )
                group["betas"] = (0.5 + (start - 0.5) * fall, group["betas"][1])
