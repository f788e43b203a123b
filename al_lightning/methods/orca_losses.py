"""The three terms of ORCA."""

import torch
from torch import Tensor
from torch.nn import functional as F


def margin_loss(logits: Tensor, labels: Tensor, head_start: Tensor) -> Tensor:
    """Cross-entropy with the true class given a head start, which slows the seen classes down."""
    return F.cross_entropy(logits + head_start * F.one_hot(labels, logits.shape[1]), labels)


def partners(features: Tensor, labels: Tensor) -> Tensor:
    """For the labeled rows, which come first, a random classmate; for the rest, the nearest row."""
    unit = F.normalize(features.detach().float(), dim=1)
    affinity = (unit @ unit.T).float().fill_diagonal_(-2)
    classmates = (labels[:, None] == labels) * (
        1 + torch.rand_like(affinity[: len(labels), : len(labels)])
    )
    # Below any classmate and above any stranger, so a row alone in its class pairs with itself.
    classmates.fill_diagonal_(0.5)
    return torch.cat([classmates.argmax(1), affinity[len(labels) :].argmax(1)])


def pair_losses(logits: Tensor, partner_logits: Tensor) -> Tensor:
    """Minus the log of the chance that a row and its partner get the same class."""
    return -(logits.log_softmax(1) + partner_logits.log_softmax(1)).logsumexp(1)


def prior_loss(mean_probability: Tensor, prior: Tensor) -> Tensor:
    """The divergence from the prior, which keeps all samples from going to one head."""
    logs = mean_probability.clamp_min(1e-8).log() - prior.clamp_min(1e-8).log()
    return (mean_probability * logs).sum()
