"""The two training objectives, which score a label on several perturbed copies x' of its image.

Each takes log p(label | x', weights) as copies x N, and returns one value for each image.
"""

import math

import torch


def channel_likelihood(log_likelihoods: torch.Tensor) -> torch.Tensor:
    """log E p(y | x'), which is a true likelihood if the threat model does not see the label."""
    return log_likelihoods.logsumexp(0) - math.log(len(log_likelihoods))


def surrogate(log_likelihoods: torch.Tensor) -> torch.Tensor:
    """E log p(y | x'), the usual objective of adversarial training, which gives a generalised posterior.

    By Jensen's inequality it is a lower bound on `channel_likelihood`.
    """
    return log_likelihoods.mean(0)


OBJECTIVES = {"channel_likelihood": channel_likelihood, "surrogate": surrogate}
