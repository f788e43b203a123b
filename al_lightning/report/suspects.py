"""Labels that the other labels contradict."""

import torch
from torch import Tensor
from torch.nn import functional as F

_MOST_LABELS, _CLEAR_LEAD = 5000, 0.3


def likely_wrong(features: Tensor, classes: Tensor) -> list[tuple[int, int]]:
    """(row, likelier class), clearest first, by leave-one-out kernel ridge regression."""
    features, classes = features[:_MOST_LABELS], classes[:_MOST_LABELS]
    if len(classes.unique()) < 2:
        return []
    points = F.normalize(F.normalize(features) - F.normalize(features).mean(0))
    inverse = torch.linalg.inv((points @ points.T - 1).exp() + 0.3 * torch.eye(len(points)))
    given = F.one_hot(classes).float()
    from_others = given - inverse @ given / inverse.diagonal()[:, None]
    best, likelier = from_others.max(1)
    # The only label of its class has nobody to vouch for it.
    leads = (best - (from_others * given).sum(1)) * (classes.bincount()[classes] > 1)
    rows = leads.argsort(descending=True)
    return [(int(row), int(likelier[row])) for row in rows[leads[rows] > _CLEAR_LEAD]]
