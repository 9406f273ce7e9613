"""A poisoner's aims, estimated from the draws of any weighted posterior.

With L the centred log likelihoods, draws x rows, each gradient is L' c and each Hessian is L' M L, for some
vector c and operator M on the draws.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bater.audit.kernels import Kernel
from bater.audit.local import QuadraticApproximation
from bater.audit.posterior import Draws, Summary, WeightedPosterior, as_columns, summarised
from bater.core.errors import InputError

MOST_KERNEL_DRAWS = 8000  # the kernel's matrix is draws x draws
_CELLS_AT_ONCE = 2_000_000


class _Sampled(QuadraticApproximation):
    def __init__(
        self,
        value: float | None,
        gradient: np.ndarray,
        rows: np.ndarray,
        operator: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(value, gradient)
        self._rows, self._operator = rows, operator

    @cached_property
    def hessian_diagonal(self) -> np.ndarray:
        blocks = np.array_split(self._rows, 1 + self._rows.size // _CELLS_AT_ONCE, axis=1)
        return np.concatenate([np.einsum("sr,sr->r", block, self._operator(block)) for block in blocks])

    def hessian_times(self, vector: np.ndarray) -> np.ndarray:
        return self._operator(self._rows @ vector[:, None])[:, 0] @ self._rows


def _squared_distance(
    value: float, witness: np.ndarray, gram_times: Callable[[np.ndarray], np.ndarray], rows: np.ndarray
) -> QuadraticApproximation:
    """Between two mean embeddings. `witness` is each draw's inner product with their difference."""
    count = len(rows)
    pull = 2 * (witness - witness.mean()) / count
    return _Sampled(
        value, pull @ rows, rows, lambda block: pull[:, None] * block + 2 * gram_times(block) / count**2
    )


class ForwardKL:
    """KL(target, posterior), given draws of the target. It is convex in the weights.

    Its value needs the evidence, which draws do not give. The derivatives do not.
    """

    def __init__(self, posterior: WeightedPosterior, target: Draws) -> None:
        self.posterior = posterior
        _, self._under_target = posterior.centred_log_likelihood(target)

    def at(self, weights: np.ndarray, seed: int) -> QuadraticApproximation:
        rows, means = self.posterior.centred_log_likelihood(self.posterior.sample(weights, seed))
        return _Sampled(None, means - self._under_target, rows, lambda block: block / len(block))


class Moments:
    """The squared distance from the summary's posterior mean to `target`."""

    def __init__(self, posterior: WeightedPosterior, summary: Summary, target: ArrayLike) -> None:
        self.posterior, self.summary, self.target = posterior, summary, np.asarray(target, np.float64)
        if not np.isfinite(self.target).all():
            raise InputError("The target holds NaN or infinite values.")

    def at(self, weights: np.ndarray, seed: int) -> QuadraticApproximation:
        draws = self.posterior.sample(weights, seed)
        values = as_columns(summarised(self.summary, draws))
        if self.target.shape not in ((), values.shape[1:]):
            raise InputError(
                f"The summary has {values.shape[1]} values a draw, and the target {self.target.size}."
            )
        gap = values.mean(0) - self.target
        rows, _ = self.posterior.centred_log_likelihood(draws)
        centred = values - values.mean(0)
        return _squared_distance(float(gap @ gap), centred @ gap, lambda x: centred @ (centred.T @ x), rows)


class Decision(Moments):
    """Make action number `wanted` the best. `utilities` gives draws x actions.

    The summary is each other action's utility less that of the wanted one, and its target is -`margin`.
    A confidence bound needs those differences to have a finite variance, which no sample can show. So a
    certificate is given only if you vouch for it with `finite_variance`.
    """

    def __init__(
        self,
        posterior: WeightedPosterior,
        utilities: Summary,
        wanted: int,
        margin: float,
        finite_variance: bool = False,
    ) -> None:
        if not margin > 0:
            raise InputError(f"The margin must be positive, but it is {margin}.")
        super().__init__(posterior, self._advantages, -margin)
        self.utilities, self.wanted = utilities, wanted
        self.margin, self.finite_variance = margin, finite_variance

    def _advantages(self, draws: Draws) -> np.ndarray:
        values = as_columns(summarised(self.utilities, draws))
        actions = values.shape[1]
        if actions < 2 or not 0 <= self.wanted < actions:
            raise InputError(
                "A decision needs two actions or more, numbered from 0. "
                f"There are {actions}, and the wanted one is {self.wanted}."
            )
        return np.delete(values, self.wanted, axis=1) - values[:, [self.wanted]]


class MMD:
    """The squared maximum mean discrepancy between the summary's posterior and the points of `target`."""

    def __init__(
        self, posterior: WeightedPosterior, summary: Summary, target: ArrayLike, kernel: Kernel
    ) -> None:
        self.posterior, self.summary, self.kernel = posterior, summary, kernel
        self.target = _kernel_points(np.atleast_1d(np.asarray(target, np.float64)))
        self._within_target = kernel(self.target, self.target).mean()

    def at(self, weights: np.ndarray, seed: int) -> QuadraticApproximation:
        draws = self.posterior.sample(weights, seed)
        points = _kernel_points(summarised(self.summary, draws))
        if points.shape[1] != self.target.shape[1]:
            raise InputError(
                f"The summary has {points.shape[1]} values a draw, and the target {self.target.shape[1]}."
            )
        to_target, gram = self.kernel(points, self.target).mean(1), self.kernel(points, points)
        value = float(gram.mean() - 2 * to_target.mean() + self._within_target)
        rows, _ = self.posterior.centred_log_likelihood(draws)
        return _squared_distance(value, gram.mean(1) - to_target, lambda block: gram @ block, rows)


def _kernel_points(values: np.ndarray) -> np.ndarray:
    if not 0 < len(values) <= MOST_KERNEL_DRAWS:
        raise InputError(f"The MMD takes 1 to {MOST_KERNEL_DRAWS:,} draws, and there are {len(values):,}.")
    if not np.isfinite(values).all():
        raise InputError("The target holds NaN or infinite values.")
    return as_columns(values)
