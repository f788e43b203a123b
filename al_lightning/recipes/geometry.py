"""The shape of an unlabeled pool, from which a few labels can be spread. It is found once."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from al_lightning.ops.distances import row_blocks
from al_lightning.ops.draws import draw_distinct
from al_lightning.ops.steady_axes import SteadyAxes, neighbours_in
from al_lightning.recipes.views import Space, blend, for_neighbours, kernel, parts_of

ANCHORS = 10_240
_PLAIN_AXES = 384


class Outline(NamedTuple):
    """The part of a geometry that takes long to find.

    Attributes:
        space: the state of a `Space`.
        anchors: the rows that stand for the pool, in order. Of a large pool, a random part.
        neighbours: for each anchor, its own place and then those of its nearest others.
    """

    space: dict[str, Tensor]
    anchors: Tensor
    neighbours: Tensor

    @classmethod
    def of(cls, features: Tensor, seed: int, device: torch.device | None = None) -> Self:
        generator = torch.Generator().manual_seed(seed)
        anchors = draw_distinct(len(features), ANCHORS, generator, features.device).sort().values
        features = features[anchors].to(device)
        space = SteadyAxes.of(features, generator, _PLAIN_AXES, caution=2)._asdict()
        views = Space(**space)(features)
        return cls(space, anchors.to(device), _nearest(views, views, own=True))


class Geometry:
    """Gives any row of a pool its views, and its neighbours among the anchors.

    Args:
        features: of the pool.
        outline: of those.
        measured: whether they are a table's own columns, and not what an encoder has learned.
    """

    def __init__(self, features: Tensor, outline: Outline, measured: bool = False) -> None:
        self.measured = measured
        self.features, self.space, self.anchors = features, Space(**outline.space), outline.anchors
        self.device, self.anchor_views = self.anchors.device, self.views(self.anchors)
        # Those of other rows are found when they are first needed.
        shape = len(features), outline.neighbours.shape[1]
        self._neighbours = outline.neighbours.new_full(shape, -1)
        self._neighbours[self.anchors] = outline.neighbours
        self._last_kernel: dict[str, tuple[Tensor, Tensor]] = {}
        self._surroundings = _mean_of(blend(self.anchor_views), self.others(self.anchors))

    @classmethod
    def of(cls, features: Tensor, seed: int, measured: bool = False) -> Self:
        return cls(features, Outline.of(features, seed), measured)

    def views(self, rows: Tensor) -> Tensor:
        return self.space(self.features[rows.to(self.features.device)])

    def neighbours(self, rows: Tensor) -> Tensor:
        """The places of each row's nearest anchors, just as a `Head` would find them."""
        new = rows[self._neighbours[rows, 0] < 0]
        self._neighbours[new] = _nearest(self.views(new), self.anchor_views, own=False)
        return self._neighbours[rows]

    def others(self, rows: Tensor) -> Tensor:
        """One fewer of them, without the row itself."""
        if (nearest := self.neighbours(rows)).shape[1] == 1:
            return nearest
        return nearest[:, 1:].where(self.places(rows)[:, None] >= 0, nearest[:, :-1])

    def kernel_to_anchors(self, rows: Tensor, terms: Tensor) -> Tensor:
        """For these rows, in ascending order. Only those that were not asked for last time cost."""
        key, nothing = str(terms.tolist()), terms.new_empty(1, len(self.anchors))
        before, kept = self._last_kernel.get(key, (rows[:0], nothing))
        found = kept.index_select(0, torch.searchsorted(before, rows).clamp_max(len(kept) - 1))
        is_new = ~torch.isin(rows, before)
        found[is_new] = kernel(self.views(rows[is_new]), self.anchor_views, terms)
        self._last_kernel = {key: (rows, found)} if len(rows) else {}
        return found

    def places(self, rows: Tensor) -> Tensor:
        """Each row's place among the anchors, or -1."""
        places = torch.searchsorted(self.anchors, rows.contiguous()).clamp_max(
            len(self.anchors) - 1
        )
        return places.where(self.anchors[places] == rows, -1)

    def for_selection(self, rows: Tensor) -> Tensor:
        """Each row drawn towards its surroundings, so that the clusters of embeddings stand out."""
        return torch.cat([self._drawn_in(some) for some in rows.to(self.device).split(ANCHORS)])

    def _drawn_in(self, rows: Tensor) -> Tensor:
        if self.measured:
            return parts_of(self.views(rows)).plain
        around = F.normalize(_mean_of(self._surroundings, self.others(rows)))
        return F.normalize(blend(self.views(rows)) + around)


def neighbour_count(anchors: int) -> int:
    """With the sample itself."""
    return min(1 + neighbours_in(anchors), anchors)


def _mean_of(values: Tensor, neighbours: Tensor) -> Tensor:
    return F.embedding_bag(neighbours, values, mode="mean")


def _nearest(views: Tensor, anchors: Tensor, *, own: bool) -> Tensor:
    """With `own`, the views are the anchors themselves, and each comes first in its row."""
    found = views.new_empty((len(views), neighbour_count(len(anchors))), dtype=torch.int64)
    for block in row_blocks(views, len(anchors)):
        closeness = for_neighbours(views[block]) @ for_neighbours(anchors).T
        if own:
            closeness.diagonal(block.start).fill_(torch.inf)
        found[block] = closeness.topk(found.shape[1]).indices
    return found
