"""The L2 radius within which a smoothed detector gives no wrong answer unflagged.

Let p_c(x) be the chance that a noisy copy of x gets class c. Then ndtri(p_c) changes by at most d / noise
over an L2 distance d (Cohen, Rosenfeld and Kolter 2019). An answer goes unflagged only with enough votes,
which a class hardly gets unless its p_c is high. The radius is the distance that takes any wrong class there.
"""

import numpy as np
from scipy.special import betaincinv, ndtri


def passing_chance(fewest_votes: int, votes: int, classes: int, alpha: float) -> float:
    """The highest p_c under which the chance is at most `alpha` that any wrong class gets `fewest_votes`."""
    return float(betaincinv(fewest_votes, votes - fewest_votes + 1, alpha / (classes - 1)))


def certified_radii(
    counts: np.ndarray, labels: np.ndarray, noise: float, passing: float, alpha: float
) -> np.ndarray:
    """Each image's radius, from its copies' counts by class, N x classes. It is negative if there is none.

    With a chance of at most `alpha`, an image's copies mislead, and its radius is too large. Half of that is
    spent on a bound for all wrong classes together, which is tight where they get few votes. The other half
    is spent on a bound for each, which is tight where the votes are scattered.
    """
    draws, classes = counts.sum(1), counts.shape[1]
    wrong = np.where(np.arange(classes) == labels[:, None], 0, counts)
    together = _upper_bound(wrong.sum(1), draws, alpha / 2)
    each = _upper_bound(wrong.max(1), draws, alpha / 2 / (classes - 1))
    return noise * (ndtri(passing) - ndtri(np.minimum(together, each)))


def _upper_bound(hits: np.ndarray, draws: np.ndarray, alpha: float) -> np.ndarray:
    """Clopper and Pearson's one-sided bound on a chance."""
    return np.where(hits < draws, betaincinv(hits + 1, np.maximum(draws - hits, 1), 1 - alpha), 1.0)
