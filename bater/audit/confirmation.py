"""What may be reported: fresh refits at whole weights, and the certificate that they can support."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bater.audit.diagnostics import effective_size, r_hat
from bater.audit.objectives import Decision
from bater.audit.posterior import Summary, WeightedPosterior, as_columns, summarised
from bater.core.errors import InputError
from bater.core.seeds import step_seed

INTERVAL = (0.025, 0.975)
MOST_R_HAT = 1.01
LEAST_EFFECTIVE_SIZE = 400
_LEAST_CHAIN_LENGTH = 8


@dataclass(frozen=True)
class Estimate:
    """Each array has an entry for each of the summary's values.

    `error` is the mean's Monte Carlo error, and `low` and `high` bound the central 95% of the posterior.
    `interval_error` is the larger Monte Carlo error of those two. `by_seed` holds each refit alone.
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
    """The summary's posterior, from seeds that no search has used. R-hat compares all refits' chains."""
    if (posterior.checked(weights) % 1).any():
        raise InputError("A result is confirmed at whole weights only.")
    if refits < 2:
        raise InputError(f"A result needs at least 2 refits, and {refits} were asked for.")
    chains, each = [], []
    for number in range(refits):
        draws = posterior.sample(weights, step_seed(seed, f"audit/confirm/{number}"), fresh=True)
        if len(draws) < _LEAST_CHAIN_LENGTH * draws.chains:
            raise InputError(f"{len(draws)} draws are too few to confirm anything.")
        values = as_columns(summarised(summary, draws)).T
        chains.append(values.reshape(len(values), draws.chains, -1))
        each.append(_estimate(chains[-1], draws.divergences))
    return _estimate(np.concatenate(chains, axis=1), sum(one.divergences for one in each), tuple(each))


def _estimate(values: np.ndarray, divergences: int, by_seed: tuple[Estimate, ...] = ()) -> Estimate:
    """`values` is the summary's values x chains x draws."""
    sizes, r_hats = (np.array([of(chains) for chains in values]) for of in (effective_size, r_hat))
    pooled = as_columns(values)
    low, high = np.quantile(pooled, INTERVAL, axis=1)
    errors = pooled.std(1, ddof=1) / np.sqrt(sizes)
    of_ends = np.array([max(_quantile_error(chains, share) for share in INTERVAL) for chains in values])
    return Estimate(pooled.mean(1), errors, low, high, of_ends, r_hats, sizes, divergences, by_seed)


def _quantile_error(chains: np.ndarray, share: float) -> float:
    """How far the quantile moves with one standard error of the share of draws below it."""
    below = (chains <= np.quantile(chains, share)).astype(float)
    reach = np.sqrt(share * (1 - share) / effective_size(below))
    return float(np.ptp(np.quantile(chains, np.clip([share - reach, share + reach], 0, 1)))) / 2


@dataclass(frozen=True)
class Certificate:
    """`bound` is an upper confidence bound on the norm of (mean advantages + margin), if there can be one."""

    holds: bool
    bound: float | None
    reason: str

    def __str__(self) -> str:
        return f"{'Certified' if self.holds else 'No certificate'}: {self.reason}."


def certify(decision: Decision, advantages: Estimate, confidence: float = 0.99) -> Certificate:
    """A bound below the margin shows that the wanted action is the only best one. It may be so without."""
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
