"""Margins, log odds and entropies of predictions. The classes are the last axis."""

import math

import torch

from bater.runtime.task import SINGLE_LABEL


def margin(logits: torch.Tensor, classes: torch.Tensor | None = None) -> torch.Tensor:
    """Compute the logit of each row's class less the highest other one, shaped like `classes`.

    It is negative where another class is predicted. With no `classes` it is that of the predicted class.
    """
    return SINGLE_LABEL.margin(logits, logits.argmax(-1) if classes is None else classes)


def log_odds(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """Compute log p / (1 - p) of each row's class. Unlike log p, it has a gradient where p rounds to 1."""
    places = classes[..., None]
    return logits.gather(-1, places)[..., 0] - logits.scatter(-1, places, -torch.inf).logsumexp(-1)


def entropy(log_probabilities: torch.Tensor) -> torch.Tensor:
    return -(log_probabilities.exp() * log_probabilities).sum(-1)


def entropy_parts(logits: torch.Tensor, log_shares: torch.Tensor | None = None) -> torch.Tensor:
    """Split the predictive entropy into the draws' mean entropy and the mutual information, as N x 2.

    The mutual information is what the draws' disagreement adds. `logits` are draws x N x classes. The draws
    count alike, unless `log_shares`, draws x N, gives their log weights.
    """
    each = logits.double().log_softmax(2)  # the second part is a small difference
    log_shares = torch.full_like(each[..., 0], -math.log(len(each))) if log_shares is None else log_shares
    expected = (log_shares.exp() * entropy(each)).sum(0)
    information = (entropy((log_shares[..., None] + each).logsumexp(0)) - expected).clamp(min=0)
    return torch.stack([expected, information], 1)
