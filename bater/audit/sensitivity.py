"""How fast a posterior mean moves with each row's weight."""

from dataclasses import dataclass

import numpy as np

from bater.audit.posterior import Summary, WeightedPosterior, summarised
from bater.core.errors import InputError

_BATCHES = 40


@dataclass(frozen=True)
class Influence:
    """One entry a row, with a second axis if the summary is a vector. `error` is the Monte Carlo error."""

    value: np.ndarray
    error: np.ndarray


def influence(
    posterior: WeightedPosterior, summary: Summary, weights: np.ndarray | None = None, seed: int = 0
) -> Influence:
    """d E[summary] / d weight_i = Cov(summary, log likelihood_i). It is local: refit before reporting.

    The error comes from the means of consecutive batches of draws, so it allows for autocorrelation.
    """
    draws = posterior.sample(np.ones(posterior.rows) if weights is None else weights, seed)
    if len(draws) < 2 * _BATCHES:
        raise InputError(f"An influence needs at least {2 * _BATCHES} draws, and there are {len(draws)}.")
    values = summarised(summary, draws)
    centred, (rows, _) = values - values.mean(0), posterior.centred_log_likelihood(draws)
    batches = zip(np.array_split(rows, _BATCHES), np.array_split(centred, _BATCHES), strict=True)
    means = np.array([of_rows.T @ of_summary / len(of_summary) for of_rows, of_summary in batches])
    return Influence(rows.T @ centred / len(draws), means.std(0, ddof=1) / np.sqrt(_BATCHES))
