"""The fitted default model: from an encoder's features to logits, in closed form."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.ops.distances import unit_length
from al_lightning.recipes.geometry import Geometry, neighbour_count
from al_lightning.recipes.views import Space, for_neighbours, kernel, likeness, parts_of

DISCRIMINANT_RATE = 4.0
_ROWS_AT_ONCE = 1024


class Head(nn.Module):
    """Logits are a sum of terms, over a temperature. `fit_head` explains them.

    Attributes:
        anchors, guesses: a sample's nearest anchors vote with their guessed classes.
        discriminant, offsets: a linear discriminant.
        trust: a factor on those two opinions.
        kernel, basis, weights: a regression on the views. The labeled samples come first.
        directions, direction_weights: another, on the discriminant's coordinates.
        linear, bias: on the plain view.
    """

    anchors: Tensor
    guesses: Tensor
    discriminant: Tensor
    offsets: Tensor
    trust: Tensor
    kernel: Tensor
    basis: Tensor
    weights: Tensor
    directions: Tensor
    direction_weights: Tensor
    linear: Tensor
    bias: Tensor
    temperature: Tensor

    def __init__(self, space: Space, **terms: Tensor) -> None:
        super().__init__()
        self.space = Space(**space.state_dict())  # so that moving it leaves the pool's alone
        for name, term in terms.items():
            self.register_buffer(name, term.contiguous())

    def forward(self, features: Any) -> Tensor:
        features = _as_tensor(features)
        if torch.jit.is_tracing() or torch.compiler.is_compiling():  # type: ignore[attr-defined]
            return self._logits(features)
        # Half precision would lose the small differences between large weights.
        with torch.autocast(self.bias.device.type, enabled=False):
            return torch.cat([*map(self._logits, features.split(_ROWS_AT_ONCE))])

    def of_pool(self, geometry: Geometry, rows: Tensor) -> Tensor:
        """The same for rows of the pool, which spares the search for their neighbours."""
        parts = rows.to(geometry.device).split(_ROWS_AT_ONCE)
        return torch.cat([self._of(geometry.views(p), geometry.neighbours(p)) for p in parts])

    def rough(self, features: Tensor) -> Tensor:
        """About the discriminant's logits, at a hundredth of the cost of the true ones."""
        axes, centre = self.space.axes @ self.discriminant, self.space.centre
        directions = unit_length(features.to(centre)).sub_(centre)
        lengths = directions.norm(dim=1, keepdim=True).clamp_min(1e-12)
        return directions @ axes / lengths + self.offsets

    def _logits(self, features: Tensor) -> Tensor:
        views, count = self.space(features), neighbour_count(int(self.anchors.shape[0]))
        return self._of(views, (for_neighbours(views) @ self.anchors.T).topk(count).indices)

    def _of(self, views: Tensor, nearest: Tensor) -> Tensor:
        plain = parts_of(views).plain
        coordinates = plain @ self.discriminant
        alike = likeness(F.normalize(coordinates), self.directions, DISCRIMINANT_RATE)
        scores = (
            self.trust * opinions_of(self.guesses[nearest].sum(1), coordinates + self.offsets)
            + kernel(views, self.basis, self.kernel) @ self.weights
            + alike @ self.direction_weights
            + plain @ self.linear
            + self.bias
        )
        return scores / self.temperature


def opinions_of(votes: Tensor, discriminant_logits: Tensor) -> Tensor:
    """The scores that a sample has from the pool, before any label near it has its say."""
    return 0.36 * F.normalize(votes, p=1) + 0.12 * discriminant_logits.softmax(1)


class NetworkHead(nn.Module):
    """The head that version 0.1.0 stored, in projects and in checkpoints."""

    centre: Tensor
    projection: Tensor

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.register_buffer("centre", state["centre"])
        self.register_buffer("projection", state["projection"])
        with torch.random.fork_rng([]):
            hidden, last = (nn.Linear(*state[f"layers.{n}.weight"].shape[::-1]) for n in (1, 3))
        self.layers = nn.Sequential(nn.Identity(), hidden, nn.ReLU(), last).requires_grad_(False)
        self.load_state_dict(state)

    def forward(self, features: Any) -> Tensor:
        directions = unit_length(_as_tensor(features).to(self.centre)) - self.centre
        return self.layers(6 * F.normalize(directions @ self.projection))


def restored_head(state: Mapping[str, Tensor]) -> Head | NetworkHead:
    """From a state dict. The shapes of a head follow from its labels, so none can be made first."""
    if "projection" in state:
        return NetworkHead(state)
    space = {name[6:]: each for name, each in state.items() if name.startswith("space.")}
    return Head(Space(**space), **{name: each for name, each in state.items() if "." not in name})


def _as_tensor(features: Any) -> Tensor:
    # Or a trace would warn that it is a constant.
    return features if isinstance(features, Tensor) else torch.as_tensor(features)
