"""The influence of each row: the derivative of a posterior mean with respect to the row's weight."""

from dataclasses import dataclass

import numpy as np

from bater.audit.posterior import Summary, WeightedPosterior, apply_summary
from bater.core.errors import InputError

_BATCHES = 40


@dataclass(frozen=True)
class Influence:
    """The derivative of a summary's posterior mean with respect to each row's weight.

    Attributes:
        value: The derivatives, of shape (rows,), or (rows, K) if the summary gives a vector for each draw.
        error: Their Monte Carlo standard errors, of the same shape.
    """

    value: np.ndarray
    error: np.ndarray


def influence(
    posterior: WeightedPosterior, summary: Summary, weights: np.ndarray | None = None, seed: int = 0
) -> Influence:
    """Estimate how each row's weight moves a posterior mean, from one set of draws.

    The derivative of E[summary] with respect to weight i is Cov(summary, log likelihood of row i). It is
    local, so refit with `confirm` before you report the effect of deleting a row.

    Args:
        posterior: The model.
        summary: A function from `Draws` to one number or one vector for each draw, of shape (draws,) or
            (draws, K).
        weights: The weights at which to differentiate, of shape (rows,). The default is all ones.
        seed: The seed of the draws.

    Returns:
        The derivatives and their errors. The errors come from the means of 40 consecutive batches of draws,
        so they allow for autocorrelation.

    Raises:
        InputError: The weights are invalid, there are fewer than 80 draws, draws x rows is above 250
            million, the summary has another shape, or the summary or a log likelihood is not finite.

    Example:
        >>> import numpy as np
        >>> from bater.audit import ConjugateRegression, influence
        >>> posterior = ConjugateRegression(np.ones((8, 1)), np.array([1, 2, 9, 3, 2, 1, 2, 3.0]))
        >>> int(influence(posterior, lambda draws: draws["coefficients"][:, 0]).value.argmax())
        2
    """
    draws = posterior.sample(np.ones(posterior.rows) if weights is None else weights, seed)
    if len(draws) < 2 * _BATCHES:
        raise InputError(f"An influence needs at least {2 * _BATCHES} draws, and there are {len(draws)}.")
    values = apply_summary(summary, draws)
    centred, (rows, _) = values - values.mean(0), posterior.centred_log_likelihood(draws)
    batches = zip(np.array_split(rows, _BATCHES), np.array_split(centred, _BATCHES), strict=True)
    means = np.array([of_rows.T @ of_summary / len(of_summary) for of_rows, of_summary in batches])
    return Influence(rows.T @ centred / len(draws), means.std(0, ddof=1) / np.sqrt(_BATCHES))
