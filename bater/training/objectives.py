"""The two ways to score a label on several received copies of its image.

Each takes log p(label | received, weights) as draws x N, and returns one value an image.
"""

import math

import torch


def channel_likelihood(log_likelihoods: torch.Tensor) -> torch.Tensor:
    """log E p(y | x'). A true likelihood, provided that the channel does not see the label."""
    return log_likelihoods.logsumexp(0) - math.log(len(log_likelihoods))


def surrogate(log_likelihoods: torch.Tensor) -> torch.Tensor:
    """E log p(y | x'), which gives a generalised posterior. By Jensen it is never the larger of the two."""
    return log_likelihoods.mean(0)


OBJECTIVES = {"channel_likelihood": channel_likelihood, "surrogate": surrogate}
