"""Confirming a search's result by independent refits: estimates, convergence diagnostics and certificates."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.signal import fftconvolve

from bater.audit.objectives import Decision
from bater.audit.posterior import Summary, WeightedPosterior, apply_summary, as_columns
from bater.core.errors import InputError
from bater.core.seeds import step_seed

INTERVAL = (0.025, 0.975)
MOST_R_HAT = 1.01
LEAST_EFFECTIVE_SIZE = 400
_LEAST_CHAIN_LENGTH = 8


def r_hat(chains: np.ndarray) -> float:
    """Compute split R-hat. Each chain is cut in halves, so a drift within one chain also raises it."""
    within, total = _variances(_halves(chains))
    if within == 0:
        return 1.0 if total == 0 else np.inf
    return float(np.sqrt(total / within))


def effective_size(chains: np.ndarray) -> float:
    """Estimate the effective sample size by Geyer's initial monotone sequence, capped at the draw count."""
    chains = _halves(chains)
    within, total = _variances(chains)
    if total == 0:
        return float(chains.size)
    length = chains.shape[1]
    centred = chains - chains.mean(1, keepdims=True)
    covariances = fftconvolve(centred, centred[:, ::-1], axes=1)[:, length - 1 :].mean(0) / (length - 1)
    correlations = 1 - (within - covariances) / total
    pairs = correlations[: length // 2 * 2].reshape(-1, 2).sum(1)
    time = 2 * np.minimum.accumulate(pairs.clip(min=0)).sum() - 1
    return float(chains.size / max(time, 1))


def _halves(chains: np.ndarray) -> np.ndarray:
    half = chains.shape[1] // 2
    # Subtract the first value, so that a constant has a variance of exactly 0.
    return np.vstack([chains[:, :half], chains[:, -half:]]) - chains[0, 0]


def _variances(chains: np.ndarray) -> tuple[float, float]:
    """Return the mean variance within a chain, and the pooled estimate of the posterior's variance."""
    return chains.var(1, ddof=1).mean(), chains.var(1).mean() + chains.mean(1).var(ddof=1)


@dataclass(frozen=True)
class Estimate:
    """The posterior of a summary, estimated from draws, with its Monte Carlo errors and diagnostics.

    Each array has shape (K,), where K is the number of values that the summary gives for one draw. `str`
    gives one line of text for each value.

    Attributes:
        mean: The posterior mean.
        error: The Monte Carlo standard error of `mean`.
        low: The 2.5% quantile of the posterior.
        high: The 97.5% quantile of the posterior.
        interval_error: The larger of the Monte Carlo errors of `low` and `high`.
        r_hat: Split R-hat over all chains. It is near 1 when they agree.
        effective_size: The effective sample size, capped at the number of draws.
        divergences: The number of divergent transitions in all chains.
        by_seed: The estimate from each refit alone. It is empty in those estimates themselves.
    """

    mean: np.ndarray
    error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    interval_error: np.ndarray
    r_hat: np.ndarray
    effective_size: np.ndarray
    divergences: int
    by_seed: tuple["Estimate", ...] = ()

    @property
    def converged(self) -> bool:
        """Whether each R-hat is at most 1.01, each effective size at least 400, and no draw diverged."""
        mixed = (self.r_hat <= MOST_R_HAT) & (self.effective_size >= LEAST_EFFECTIVE_SIZE)
        return bool(mixed.all()) and not self.divergences

    def __str__(self) -> str:
        return "\n".join(
            f"{self.mean[k]:+.4g} (Monte Carlo error {self.error[k]:.2g}), "
            f"95% interval [{self.low[k]:.4g}, {self.high[k]:.4g}] (error {self.interval_error[k]:.2g}); "
            f"R-hat {self.r_hat[k]:.3f}, effective size {self.effective_size[k]:,.0f}, "
            f"{self.divergences} divergences" + ("" if self.converged else "; NOT CONVERGED")
            for k in range(len(self.mean))
        )


def confirm(
    posterior: WeightedPosterior, summary: Summary, weights: np.ndarray, refits: int = 3, seed: int = 0
) -> Estimate:
    """Estimate a summary's posterior at integer weights, from fresh refits with seeds that no search uses.

    Args:
        posterior: The model.
        summary: A function from `Draws` to one number or one vector for each draw, of shape (draws,) or
            (draws, K).
        weights: The number of copies of each row, of shape (rows,). Pass ones for the unchanged data.
        refits: The number of independent refits, at least 2.
        seed: The seed from which each refit's own seed is derived.

    Returns:
        The estimate from the pooled draws. Its R-hat compares the chains of all refits.

    Raises:
        InputError: The weights are not one non-negative integer for each row, `refits` is below 2, a chain
            has fewer than 8 draws, or the summary has another shape or is not finite.

    Example:
        >>> import numpy as np
        >>> from bater.audit import ConjugateRegression, confirm
        >>> posterior = ConjugateRegression(np.ones((9, 1)), np.arange(9.0))
        >>> weights = np.array([0, 0, 1, 1, 1, 1, 1, 1, 1])  # without the first two rows
        >>> estimate = confirm(posterior, lambda draws: draws["coefficients"], weights)
        >>> round(estimate.mean[0]), estimate.converged
        (5, True)
    """
    if (posterior.checked(weights) % 1).any():
        raise InputError("A result is confirmed at whole weights only.")
    if refits < 2:
        raise InputError(f"A result needs at least 2 refits, and {refits} were asked for.")
    chains, each = [], []
    for number in range(refits):
        draws = posterior.sample(weights, step_seed(seed, f"audit/confirm/{number}"), fresh=True)
        if len(draws) < _LEAST_CHAIN_LENGTH * draws.chains:
            raise InputError(f"{len(draws)} draws are too few to confirm anything.")
        values = as_columns(apply_summary(summary, draws)).T
        chains.append(values.reshape(len(values), draws.chains, -1))
        each.append(_estimate(chains[-1], draws.divergences))
    return _estimate(np.concatenate(chains, axis=1), sum(one.divergences for one in each), tuple(each))


def _estimate(values: np.ndarray, divergences: int, by_seed: tuple[Estimate, ...] = ()) -> Estimate:
    """Compute the `Estimate` from a summary's draws, which are given as K x chains x draws."""
    sizes, r_hats = (np.array([of(chains) for chains in values]) for of in (effective_size, r_hat))
    pooled = as_columns(values)
    low, high = np.quantile(pooled, INTERVAL, axis=1)
    errors = pooled.std(1, ddof=1) / np.sqrt(sizes)
    of_ends = np.array([max(_quantile_error(chains, share) for share in INTERVAL) for chains in values])
    return Estimate(pooled.mean(1), errors, low, high, of_ends, r_hats, sizes, divergences, by_seed)


def _quantile_error(chains: np.ndarray, share: float) -> float:
    """Estimate a quantile's Monte Carlo error, as its shift for one standard error in the share below it."""
    below = (chains <= np.quantile(chains, share)).astype(float)
    reach = np.sqrt(share * (1 - share) / effective_size(below))
    return float(np.ptp(np.quantile(chains, np.clip([share - reach, share + reach], 0, 1)))) / 2


@dataclass(frozen=True)
class Certificate:
    """The result of testing whether the changed data make a `Decision`'s wanted action the only best one.

    Let g be each other action's utility minus that of the wanted one. If the norm of E[g] + margin is below
    the margin, every entry of E[g] is negative. The condition is sufficient, not necessary.

    Attributes:
        holds: Whether `bound` is below the margin.
        bound: An upper confidence bound on that norm, at 99% in `audit`. It is None if the variance was not
            declared finite, the posterior is approximate or the sampler has not converged.
        reason: Why the certificate holds or does not, in words.
    """

    holds: bool
    bound: float | None
    reason: str

    def __str__(self) -> str:
        return f"{'Certified' if self.holds else 'No certificate'}: {self.reason}."


def certify(decision: Decision, advantages: Estimate, confidence: float = 0.99) -> Certificate:
    """Test at this confidence whether the wanted action is the only best one. See `Certificate`."""
    if not 0.5 < confidence < 1:
        raise InputError(f"The confidence must lie between 0.5 and 1, but it is {confidence}.")
    if not decision.finite_variance:
        return Certificate(False, None, "the utilities are not known to have a finite variance")
    if decision.posterior.approximate:
        return Certificate(False, None, "the draws come from an approximation to the posterior")
    if not advantages.converged:
        return Certificate(False, None, "the sampler has not converged")
    # Bonferroni: two-sided intervals that hold for all the actions at once.
    tail = (1 - confidence) / (2 * len(advantages.mean))
    reach = stats.t.isf(tail, advantages.effective_size - 1) * advantages.error
    bound = float(np.linalg.norm(np.abs(advantages.mean + decision.margin) + reach))
    holds = bound < decision.margin
    reason = f"the {confidence * 100:g}% upper bound is {'' if holds else 'not '}below the margin"
    return Certificate(holds, bound, reason)
