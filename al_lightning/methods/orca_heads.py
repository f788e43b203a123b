"""ORCA's heads. Head k is class k once that class is named, so no number ever shifts."""

from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.ops.cosine_head import CosineHead

UNUSED, GROUP, NAMED = range(3)


class Heads(nn.Module):
    """Room for `capacity` heads, so that their number can change under DDP and an optimizer."""

    roles: Tensor
    shares: Tensor

    def __init__(self, seen: int, total: int, capacity: int, scale: float) -> None:
        super().__init__()
        self.cosines = CosineHead(capacity, scale)
        roles = [NAMED] * seen + [GROUP] * (total - seen) + [UNUSED] * (capacity - total)
        self.register_buffer("roles", torch.tensor(roles))
        self.register_buffer("shares", torch.zeros(capacity))
        self.register_load_state_dict_post_hook(Heads._measure)
        self._measure()

    def forward(self, features: Tensor) -> Tensor:
        logits = self.cosines(features, self.width)
        return logits.masked_fill(self.roles[: self.width] == UNUSED, -1e4)

    @property
    def placed(self) -> bool:
        return bool(self.shares.any())

    @torch.no_grad()
    def place(self, centres: Tensor, shares: Tensor) -> None:
        """Start the first heads at these centres, with the share of the pool that each holds."""
        count = len(centres)
        self.cosines.weight[:count], self.shares[:count] = centres, shares
        self.roles[:count].clamp_(min=GROUP)
        self._measure()

    @torch.no_grad()
    def name(self, label: int, features: Tensor) -> None:
        """Give class `label` the group that its labeled samples fall in, or else a new head."""
        if label >= len(self.roles):
            raise ValueError(f"There is no room for class {label}: raise ORCA's most_classes.")
        features = features.to(self.cosines.weight)
        votes = self(features).argmax(1).bincount(minlength=len(self.roles))
        for_groups = votes * (self.roles == GROUP)
        if 2 * for_groups.sum() >= len(features):
            self._swap(label, int(for_groups.argmax()))
        else:
            self._swap(label, label if self.roles[label] == UNUSED else self._spare())
            self.cosines.weight[label] = self.cosines.directions(features).mean(0)
            self.shares[label] = self.shares[self.roles != UNUSED].min()
        self.roles[label] = NAMED
        self._measure()

    @torch.no_grad()
    def drop(self, heads: Tensor) -> None:
        """Retire the unnamed ones among these heads, which is a mask."""
        self.roles[heads.to(self.roles.device) & (self.roles == GROUP)] = UNUSED
        for group in (self.roles == GROUP).nonzero().flatten().tolist():  # close the gaps
            if (self.roles[:group] == UNUSED).any():
                self._swap(group, self._spare())
        self._measure()

    def _spare(self) -> int:
        unused = (self.roles == UNUSED).nonzero().flatten()
        if not len(unused):
            raise ValueError("There is no room for another class: raise ORCA's most_classes.")
        return int(unused[0])

    def _swap(self, first: int, second: int) -> None:
        for rows in (self.cosines.weight, self.roles, self.shares):
            rows[[first, second]] = rows[[second, first]]

    def _measure(self, *_: Any) -> None:
        # Kept as a number, so that no step has to read it from the device.
        self.width = int((self.roles != UNUSED).nonzero().max()) + 1
