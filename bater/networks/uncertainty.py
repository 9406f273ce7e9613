"""The predictive entropy, and its two parts."""

import math

import torch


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
