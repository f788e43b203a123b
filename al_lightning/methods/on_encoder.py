"""The base of methods that put heads of their own on an encoder."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from al_lightning.core import internals
from al_lightning.core.keywords import Unpack
from al_lightning.methods.base import Method, slowed
from al_lightning.methods.options import MethodOptions
from al_lightning.ops.calling import as_vectors, in_mode, logits_of
from al_lightning.ops.nested import map_floats
from al_lightning.ops.ranks import Ranks


class OnEncoder(Method):
    """`network` gives features; for embeddings it is `nn.Identity()`.

    The heads learn their input width from the first sample, or from a checkpoint.

    Args:
        network: the encoder.
        encoder_rate: its learning rate, relative to that of the heads.
    """

    extras: tuple[str, ...] = ()
    """What to ask `scan` for, so that every head runs."""

    def __init__(
        self, network: nn.Module, *, encoder_rate: float = 1.0, **options: Unpack[MethodOptions]
    ) -> None:
        super().__init__(network, **options)
        self.ranks, self.encoder_rate = Ranks(), encoder_rate

    def parameter_groups(self) -> list[dict[str, Any]]:
        return slowed(super().parameter_groups(), self.network, self.encoder_rate)

    def encode(self, inputs: Any) -> Tensor:
        return as_vectors(logits_of(self.network, inputs))

    def encode_together(self, *views: Any) -> Tensor:
        return torch.cat([as_vectors(each) for each in self.student(*views)])

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage != "fit":
            return
        if not hasattr(self.datamodule, "pool"):
            raise TypeError(f"{type(self).__name__} needs unlabeled data: use a PoolDataModule.")
        self.ranks = Ranks(self.global_rank, self.trainer.world_size)
        if any(map(is_lazy, self.parameters())):
            self.to(self.device)  # which already names the device that the weights will go to
            with internals.inference(self.trainer):
                inputs, _ = next(self.datamodule.batches("pool", torch.arange(1), self.device))
            # The Trainer has not yet changed the precision of the weights.
            with torch.no_grad(), in_mode(self, training=False):
                self.scan(map_floats(lambda x: x.to(self.dtype), inputs), self.extras)

    def over_pool(self, function: Callable[[Any], Tensor], positions: Tensor) -> Tensor:
        """On rank 0, the function's rows for these sorted positions: in eval mode, unaugmented."""

        def rows(share: Tensor) -> Iterator[dict[str, Tensor]]:
            for inputs, _ in self.datamodule.batches("pool", share, self.device):
                yield {"rows": function(inputs)}

        self.ranks.copy_buffers_from_first(self)
        with in_mode(self, training=False), internals.inference(self.trainer):
            return self.ranks.collect(positions, rows).get("rows", torch.empty(0))
