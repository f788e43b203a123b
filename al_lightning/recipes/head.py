"""The default model as plain tensor work: a small network that learns the labels as spread."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.ops.distances import unit_length
from al_lightning.ops.geometry import Geometry
from al_lightning.ops.ramps import Cosine
from al_lightning.ops.seeds import preserved_randomness, seed_globally
from al_lightning.selection.herding import MaxHerding, UncertaintyHerding

FIRST = MaxHerding(sigma=0.8, exact=False)
LATER = UncertaintyHerding(sigma=0.6, temperature=2.0, exact=False)
LEARNING_RATE, LABELED_BATCH, UNLABELED_BATCH = 0.01, 32, 256


class Head(nn.Module):
    """Maps an encoder's features to logits, with no need of the pool."""

    centre: Tensor
    projection: Tensor

    def __init__(self, centre: Tensor, projection: Tensor, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", centre.clone())
        self.register_buffer("projection", projection.clone())
        self.layers = nn.Sequential(
            nn.Dropout(0.15),
            nn.Linear(projection.shape[1], 256),
            nn.ReLU(),
            nn.Linear(256, classes),
        )

    def forward(self, features: Any) -> Tensor:
        if not isinstance(features, Tensor):  # or a trace would warn that it is a constant
            features = torch.as_tensor(features)
        features = unit_length(features.to(self.centre))
        return self.layers(6 * F.normalize((features - self.centre) @ self.projection))


def new_head(geometry: Geometry, num_classes: int, seed: int) -> Head:
    if num_classes < 2:
        raise ValueError(f"There must be at least 2 classes, not {num_classes}.")
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return Head(geometry.centre.cpu(), geometry.projection.cpu(), num_classes)


def steps_for(num_classes: int) -> int:
    return round(100 * math.sqrt(max(num_classes, 9)))


def spreading_losses(
    labeled: Tensor, labels: Tensor, unlabeled: Tensor, targets: Tensor, labeled_share: float
) -> dict[str, Tensor]:
    # Picked samples are the hard ones, and they have left the pool: they count several times.
    weight = min(0.1 + 5 * labeled_share, 2)
    return {
        "supervised": weight * F.cross_entropy(labeled, labels),
        "spread": F.cross_entropy(unlabeled.float(), targets),
    }


def train_head(
    features: Tensor,
    geometry: Geometry,
    labels: dict[int, int],
    hidden: Tensor,
    num_classes: int,
    seed: int,
) -> Head:
    """A new head, trained on the geometry's device and returned on the CPU.

    Args:
        features: of the pool, row for row with the geometry.
        geometry: of the pool.
        labels: class numbers by row.
        hidden: the rows that it must not learn from.
        num_classes: how many there are.
        seed: fixes the result. The global generators are left as they were.
    """
    device = geometry.views.device
    rows, classes = torch.tensor(sorted(labels.items()), device=device).T
    targets = geometry.spread(rows, classes, num_classes, hidden.to(device))
    free = torch.ones(len(features), dtype=torch.bool, device=device)
    others = free.index_fill_(0, torch.cat([rows, hidden.to(device)]), False).nonzero().flatten()
    others, features = others if len(others) else rows, features.to(device)
    steps = 2 * steps_for(num_classes)  # as the cycles of a fit build on one another
    with preserved_randomness(), torch.inference_mode(False), torch.enable_grad():
        seed_globally(seed)
        head = new_head(geometry, num_classes, seed).to(device)
        weights, biases = ([p for p in head.parameters() if p.ndim == ndim] for ndim in (2, 1))
        groups = [{"params": weights, "weight_decay": 0.05}, {"params": biases, "weight_decay": 0}]
        optimizer, schedule = torch.optim.AdamW(groups, fused=True), Cosine()
        batches = _batches(len(rows), LABELED_BATCH), _batches(len(others), UNLABELED_BATCH)
        for step, some, more in zip(range(steps), *batches, strict=False):
            for group in optimizer.param_groups:
                group["lr"] = LEARNING_RATE * schedule(step / steps)
            logits = head(features[torch.cat([rows[some], others[more]])])
            labeled, unlabeled = logits.split([len(some), len(more)])
            losses = spreading_losses(
                labeled, classes[some], unlabeled, targets[others[more]], len(rows) / len(features)
            )
            optimizer.zero_grad()
            torch.stack([*losses.values()]).sum().backward()
            optimizer.step()
    return head.cpu().eval().requires_grad_(False)


def _batches(count: int, size: int) -> Iterator[Tensor]:
    """Full batches without end, from one shuffled pass after another."""
    waiting = torch.empty(0, dtype=torch.int64)
    while True:
        while len(waiting) < size:
            waiting = torch.cat([waiting, torch.randperm(count)])
        batch, waiting = waiting[:size], waiting[size:]
        yield batch
