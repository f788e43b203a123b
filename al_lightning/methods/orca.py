"""ORCA: open-world semi-supervised learning (Cao, Brbić and Leskovec, ICLR 2022)."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.core.selector import shuffled
from al_lightning.methods.discovery import (
    UNKNOWN,
    anchored_kmeans,
    estimate_class_count,
    likely_shares,
)
from al_lightning.methods.on_encoder import OnEncoder
from al_lightning.methods.open_world import OpenWorld
from al_lightning.methods.options import MethodOptions
from al_lightning.methods.orca_heads import NAMED, UNUSED, Heads
from al_lightning.methods.orca_losses import margin_loss, pair_losses, partners, prior_loss
from al_lightning.ops.across_ranks import rows_of_all_ranks
from al_lightning.ops.groups import group_means
from al_lightning.ops.steady_axes import drawn_together
from al_lightning.ops.taps import layer_named

_SAMPLED = 20_000


class ORCA(OnEncoder):
    """Sends each sample to a known class or to a newly found group.

    Args:
        network: a pretrained encoder.
        seen_classes: classes 0 to `seen_classes` - 1 are known at the start.
        total_classes: seen and novel together; None estimates it, and prunes unused heads.
        margin: None follows the uncertainty of the pool. 0 and 0.5 are the paper's ablations.
        prior: the expected share of each head, or "uniform" as in the paper. By default, the
            shares of the clustering that the heads start from.
        pair_weight: of the pairwise term; 1 in the paper.
        prior_weight: of the regularizer; 1 in the paper.
        dropout: on the features, which gives frozen embeddings two views.
        trainable: names of the encoder's layers to train, such as ["layer4"]; by default, all.
        clustered_start: start the heads from k-means. The paper starts them at random.
        most_classes: room for classes that are estimated or named later.
        scale: of the cosine logits. The paper's 10 is too soft for frozen features.
    """

    labeled_views = unlabeled_views = ("weak", "weak")
    unlabeled_batch_size = 448
    finds_classes = True
    margin: Tensor
    labeled_share: Tensor

    def __init__(
        self,
        network: nn.Module,
        seen_classes: int,
        total_classes: int | None = None,
        *,
        margin: float | None = None,
        prior: Sequence[float] | str | None = None,
        pair_weight: float = 0.3,
        prior_weight: float = 20.0,
        dropout: float = 0.1,
        trainable: Sequence[str] | None = None,
        clustered_start: bool = True,
        most_classes: int | None = None,
        scale: float = 30.0,
        encoder_rate: float = 0.1,
        **options: Unpack[MethodOptions],
    ) -> None:
        total = total_classes or max(seen_classes, 2)
        if not 1 <= seen_classes <= total or total < 2:
            raise ValueError("ORCA needs 1 <= seen_classes <= total_classes, and 2 classes in all.")
        if prior not in (None, "uniform") and (
            isinstance(prior, str) or len(prior or ()) != total_classes
        ):
            raise ValueError('prior must be "uniform", or a share for each of the total_classes.')
        capacity = max(most_classes or max(4 * seen_classes, total + 40), total)
        super().__init__(network, encoder_rate=encoder_rate, **options)
        self.use_task(OpenWorld(seen_classes=seen_classes, size=max(256, 2 * capacity)))
        self.total_classes, self.clustered_start = total_classes, clustered_start
        self.fixed_margin, self.prior = margin, prior
        self.pair_weight, self.prior_weight, self.dropout = pair_weight, prior_weight, dropout
        self.heads = Heads(seen_classes, total, capacity, scale)
        self.register_buffer("margin", torch.tensor(margin or 0.0))
        # Not a float, as a compiled step would be compiled again for each cycle's.
        self.register_buffer("labeled_share", torch.tensor(0.0), persistent=False)
        if trainable is not None:
            network.requires_grad_(False)
            for name in trainable:
                layer_named(network, name).requires_grad_(True)

    @property
    def class_count(self) -> int:
        """Named classes and groups together."""
        return int((self.heads.roles != UNUSED).sum())

    @property
    def named_classes(self) -> list[int]:
        return (self.heads.roles == NAMED).nonzero().flatten().tolist()

    def forward(self, inputs: Any) -> Tensor:
        return self.heads(self.encode(inputs))

    def scan(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        features = self.encode(inputs)
        return {"logits": self.heads(features), "features": features}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        labels, own = rows_of_all_ranks(batch.labels), len(batch.labels)
        features, logits = [], []
        for views in zip(batch.labeled, batch.unlabeled, strict=True):
            encoded = self.encode_together(*views)
            features.append(
                torch.cat([rows_of_all_ranks(part) for part in encoded.tensor_split([own])])
            )
            logits.append(self.heads(F.dropout(features[-1], self.dropout, self.training)).float())
        # The paper's batches hold labeled samples in proportion; ours are weighted to match.
        share = self.labeled_share

        def pool_mean(rows: Tensor) -> Tensor:
            return share * rows[: len(labels)].mean(0) + (1 - share) * rows[len(labels) :].mean(0)

        pairs = pair_losses(logits[0], logits[1][partners(features[0], labels)])
        head_start = self.heads.cosines.scale * self.margin
        return {
            "supervised": margin_loss(logits[0][: len(labels)], labels, head_start),
            "pairwise": self.pair_weight * pool_mean(pairs),
            "prior": self.prior_weight * prior_loss(pool_mean(logits[0].softmax(1)), self._prior()),
        }

    def _prior(self) -> Tensor:
        shares = (self.heads.shares * (self.heads.roles != UNUSED))[: self.heads.width]
        return shares / shares.sum()

    def configure_optimizers(self) -> Any:
        """At the start of each cycle: place the heads once, and name the classes found since."""
        pool = self.datamodule.pool
        self.labeled_share.fill_(len(pool.labeled) / self.datamodule.sample_count)
        classes = pool.known_classes(pool.labeled)
        if classes is None:
            raise ValueError("ORCA needs one class for each labeled sample.")
        if len(classes) and not self.heads.placed:
            self._place_heads()
        for label in sorted(set(classes.tolist()) - set(self.named_classes)):
            features = self.over_pool(self.encode, pool.labeled[classes == label][:256])
            self.heads.name(label, self.ranks.on_first(features.clone))
        return super().configure_optimizers()

    def _place_heads(self) -> None:
        pool, generator = self.datamodule.pool, torch.Generator().manual_seed(self.datamodule.seed)
        positions = torch.cat([pool.labeled, pool.unlabeled])
        chosen = [
            shuffled(positions, generator)[:_SAMPLED],
            shuffled(pool.labeled, generator)[:2000],
        ]
        positions = torch.cat(chosen).unique()
        features = self.over_pool(self.encode, positions)
        classes, known = torch.full_like(positions, UNKNOWN), pool.cycles[positions] >= 0
        classes[known] = pool.known_classes(positions[known])
        cosines = self.heads.cosines
        cosines.centre.copy_(self.ranks.on_first(lambda: cosines.centre_on(features)))
        self.heads.place(*self.ranks.on_first(lambda: self._cluster(features, classes, generator)))

    def _cluster(
        self, features: Tensor, classes: Tensor, generator: Generator
    ) -> tuple[Tensor, Tensor]:
        """A direction for each head, and its share of the pool."""
        points = self.heads.cosines.directions(features)
        # Smoothing draws each class together, so that k-means does not split the large ones.
        smoothed = drawn_together(features, self.datamodule.seed)
        most = len(self.heads.roles)
        count = self.total_classes or estimate_class_count(smoothed, classes, most, generator)
        count = max(count, self.heads.width)
        classes = classes.where(classes < count, UNKNOWN)  # the others are named afterwards
        _, clusters = anchored_kmeans(smoothed, classes, count, generator)
        random = 2 * torch.rand(count, points.shape[1], generator=generator) - 1
        centres = group_means(points, clusters, torch.ones(len(points)), fallback=random)
        shares = likely_shares(clusters.bincount(minlength=count))
        if self.prior is not None:
            shares = torch.ones(count) if isinstance(self.prior, str) else torch.tensor(self.prior)
        return F.normalize(centres if self.clustered_start else random), shares / shares.sum()

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        if self.fixed_margin is None:
            top = self.over_pool(
                lambda inputs: self(inputs).float().softmax(1).amax(1), self._sample()
            )
            self.margin.fill_(self.ranks.on_first(lambda: min(1 - float(top.mean()), 0.5)))

    def on_train_end(self) -> None:
        if self.total_classes is None:
            self.prune()

    def prune(self, smallest: int = 1) -> None:
        """After a fit, drop the groups that hold fewer than `smallest` unlabeled samples."""
        heads = self.over_pool(lambda inputs: self(inputs).argmax(1), self._unlabeled())
        sizes = self.ranks.on_first(lambda: heads.long().bincount(minlength=len(self.heads.roles)))
        self.heads.drop(sizes < smallest)

    def _unlabeled(self) -> Tensor:
        pool = self.datamodule.pool
        return pool.unlabeled if len(pool.unlabeled) else pool.labeled

    def _sample(self) -> Tensor:
        """Enough of the pool to know its mean confidence to within about 0.003."""
        generator = torch.Generator().manual_seed(self.current_epoch)
        return shuffled(self._unlabeled(), generator)[:4096].sort().values
