"""The base of methods that pull a noisy prediction towards a target for the same sample."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.core.keywords import Unpack
from al_lightning.methods.base import Method
from al_lightning.methods.options import MethodOptions
from al_lightning.ops.nested import map_floats
from al_lightning.ops.ramps import ramp_down, ramp_up


class Consistency(Method):
    """The supervised loss plus a ramped, weighted mean squared error between probabilities.

    The papers divide the supervised loss by the whole batch, and scale their weight by the share
    of labeled samples. With a mean over the labeled ones, their `w_max` is our `weight` as it is.

    Args:
        network: maps a batch of inputs to logits.
        weight: the full weight of the consistency term. That term is a mean over classes, so the
            default is twice their number.
        strong_views: make the trained prediction of an unlabeled sample from its strong view. The
            papers use weak views only, which gain little in a short run.
        ramp_up: the share of each cycle over which the weight rises from zero.
        noise: Gaussian noise on float inputs, relative to the spread of each entry in the batch.
            By default 0.15 if the datamodule has no augmentation, and otherwise none.
        beta1_ramp_down: the last share of each cycle over which Adam's β1 falls to 0.5.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        weight: float | None = None,
        strong_views: bool = True,
        ramp_up: float = 0.3,
        noise: float | None = None,
        beta1_ramp_down: float = 0.0,
        **options: Unpack[MethodOptions],
    ) -> None:
        super().__init__(network, **options)
        self.weight, self.ramp_up = weight, ramp_up
        self.noise, self._noise_from_data = noise or 0.0, noise is None
        self.beta1_ramp_down, self.strong_views = beta1_ramp_down, strong_views
        if strong_views:
            self.unlabeled_views = ("strong", "weak")

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self._noise_from_data:
            self.noise = 0.0 if getattr(self.datamodule, "augments", False) else 0.15

    def noisy(self, *views: Any) -> list[Any]:
        def add_noise(x: Tensor) -> Tensor:
            spread = (x - x.mean(0)).square().mean(0).sqrt()
            # Not randn_like: torch 2.11 compiles two calls on one input into a single draw.
            draws = torch.randn(x.shape, dtype=x.dtype, device=x.device)
            return torch.addcmul(x, draws, spread, value=self.noise)

        return [map_floats(add_noise, view) if self.noise else view for view in views]

    def predictions(self, logits: Sequence[Tensor]) -> list[Tensor]:
        return [self.task.predictions(each.float()) for each in logits]

    def consistency(self, predictions: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        """The weighted term, as one mean over the labeled and the unlabeled samples."""
        pairs = zip(predictions, targets, strict=True)
        error = sum(F.mse_loss(ours, target, reduction="sum") for ours, target in pairs)
        weight = 2.0 * predictions[0].shape[1] if self.weight is None else self.weight
        return self._ramp() * weight * error / sum(each.numel() for each in predictions)

    @torch.compiler.disable
    def _ramp(self) -> Tensor:
        # A tensor, since a compiled step would be compiled again for each new float.
        untrained = self.ramp_up and not self.progress
        factor = 0.0 if untrained else ramp_up(self.progress, self.ramp_up)
        return torch.full((), factor, dtype=torch.float32, device=self.device)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for group in optimizer.param_groups if self.beta1_ramp_down else ():
            if "betas" in group:
                start = optimizer.defaults["betas"][0]
                fall = ramp_down(self.progress, self.beta1_ramp_down)
                group["betas"] = (0.5 + (start - 0.5) * fall, group["betas"][1])
