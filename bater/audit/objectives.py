"""The objectives that are estimated from the draws of any weighted posterior, and the kernels of the MMD.

With L the centred log likelihoods, draws x rows, each gradient is L' c and each Hessian is L' M L, for some
vector c and operator M on the draws.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from bater.audit.local import QuadraticApproximation
from bater.audit.posterior import Draws, Summary, WeightedPosterior, apply_summary, as_columns
from bater.core.errors import InputError

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
MOST_KERNEL_DRAWS = 8000  # the kernel's matrix is draws x draws
_CELLS_AT_ONCE = 2_000_000


def gaussian_kernel(length: float | np.ndarray) -> Kernel:
    """Build the Gaussian kernel exp(-|(x - y) / length|^2 / 2), for `MMD`.

    The kernel is characteristic: the MMD is 0 only between equal distributions.

    Args:
        length: The length scale: one number, or one for each of the K coordinates. Choose about the distance
            from the posterior to the target, since the gradient vanishes over much longer distances.

    Returns:
        A function from points of shapes (N, K) and (M, K) to their Gram matrix, of shape (N, M).

    Raises:
        InputError: A length is not positive.
    """
    if not np.all(np.greater(length, 0)):
        raise InputError("A kernel's length must be positive.")
    return lambda left, right: np.exp(-cdist(left / length, right / length, "sqeuclidean") / 2)


def feature_kernel(features: Callable[[np.ndarray], np.ndarray]) -> Kernel:
    """Build the kernel features(x) . features(y), for `MMD`.

    The MMD is then the distance between the features' means, and is blind to any other difference.

    Args:
        features: A function from points of shape (N, K) to their features, of shape (N,) or (N, F).

    Returns:
        A function from points of shapes (N, K) and (M, K) to their Gram matrix, of shape (N, M).
    """
    return lambda left, right: as_columns(features(left)) @ as_columns(features(right)).T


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
    """Return the squared distance between two mean embeddings, with its derivatives in the weights.

    `witness` holds each draw's inner product with the embeddings' difference, and `rows` the centred log
    likelihoods, draws x rows.
    """
    count = len(rows)
    pull = 2 * (witness - witness.mean()) / count
    return _Sampled(
        value, pull @ rows, rows, lambda block: pull[:, None] * block + 2 * gram_times(block) / count**2
    )


class ForwardKL:
    """The objective KL(target || posterior), given draws of the target. It is convex in the weights.

    Only its derivatives are estimated. Its value would need the model's evidence, which draws do not give.

    Args:
        posterior: The model whose rows are reweighted.
        target: Draws of the distribution that the posterior should be moved toward, with the names and shapes
            of the posterior's own draws.

    Raises:
        InputError: A row's log likelihood under `target` is not finite, or draws x rows is above 250
            million.
    """

    def __init__(self, posterior: WeightedPosterior, target: Draws) -> None:
        self.posterior = posterior
        _, self._under_target = posterior.centred_log_likelihood(target)

    def at(self, weights: np.ndarray, seed: int) -> QuadraticApproximation:
        """Sample the posterior, and estimate the divergence's derivatives with respect to the weights.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: The seed of the draws.

        Returns:
            An object with `gradient` and `hessian_diagonal` of shape (rows,), and with
            `hessian_times(vector)`. Its `value` is None.

        Raises:
            InputError: The weights are invalid, a log likelihood is not finite, or draws x rows is above
                250 million.
        """
        rows, means = self.posterior.centred_log_likelihood(self.posterior.sample(weights, seed))
        return _Sampled(None, means - self._under_target, rows, lambda block: block / len(block))


class Moments:
    """The objective |E[summary] - target|^2: the squared distance from a posterior mean to a target.

    Args:
        posterior: The model whose rows are reweighted.
        summary: A function from `Draws` to one number or one vector for each draw, of shape (draws,) or
            (draws, K).
        target: The wanted mean: one number for all K values, or an array of shape (K,).

    Raises:
        InputError: `target` is not finite.
    """

    def __init__(self, posterior: WeightedPosterior, summary: Summary, target: ArrayLike) -> None:
        self.posterior, self.summary, self.target = posterior, summary, np.asarray(target, np.float64)
        if not np.isfinite(self.target).all():
            raise InputError("The target holds NaN or infinite values.")

    def at(self, weights: np.ndarray, seed: int) -> QuadraticApproximation:
        """Sample the posterior, and estimate the squared distance and its derivatives in the weights.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: The seed of the draws.

        Returns:
            An object with `value`, with `gradient` and `hessian_diagonal` of shape (rows,), and with
            `hessian_times(vector)`.

        Raises:
            InputError: The weights are invalid, the summary's shape does not fit the draws or the target,
                the summary or a log likelihood is not finite, or draws x rows is above 250 million.
        """
        draws = self.posterior.sample(weights, seed)
        values = as_columns(apply_summary(self.summary, draws))
        if self.target.shape not in ((), values.shape[1:]):
            raise InputError(
                f"The summary has {values.shape[1]} values a draw, and the target {self.target.size}."
            )
        gap = values.mean(0) - self.target
        rows, _ = self.posterior.centred_log_likelihood(draws)
        centred = values - values.mean(0)
        return _squared_distance(float(gap @ gap), centred @ gap, lambda x: centred @ (centred.T @ x), rows)


class Decision(Moments):
    """The objective that gives a chosen action the highest expected utility.

    It is `Moments` whose summary is each other action's utility minus that of the wanted one, and whose
    target is `-margin`. `audit` gives a `Certificate` for this objective only.

    Args:
        posterior: The model whose rows are reweighted.
        utilities: A function from `Draws` to each action's utility, of shape (draws, actions).
        wanted: The number of the action that should become the best, counted from 0.
        margin: How far the wanted action should lead each other one, in units of utility.
        finite_variance: Whether you know that the utilities' differences have a finite posterior variance.
            The certificate's confidence bound needs that, and no sample can show it.

    Raises:
        InputError: `margin` is not positive. Evaluating the objective also raises it if there are fewer
            than two actions, or `wanted` is not one of them.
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
        values = as_columns(apply_summary(self.utilities, draws))
        actions = values.shape[1]
        if actions < 2 or not 0 <= self.wanted < actions:
            raise InputError(
                "A decision needs two actions or more, numbered from 0. "
                f"There are {actions}, and the wanted one is {self.wanted}."
            )
        return np.delete(values, self.wanted, axis=1) - values[:, [self.wanted]]


class MMD:
    """The objective that is the squared maximum mean discrepancy from a summary's posterior to a target.

    Args:
        posterior: The model whose rows are reweighted. It may give at most 8,000 draws a call.
        summary: A function from `Draws` to one number or one vector for each draw, of shape (draws,) or
            (draws, K).
        target: Points drawn from the summary's wanted distribution, of shape (M,) or (M, K).
        kernel: A function from points of shapes (N, K) and (M, K) to their Gram matrix, such as
            `gaussian_kernel` and `feature_kernel` return.

    Raises:
        InputError: `target` is not finite, is empty or has more than 8,000 points.
    """

    def __init__(
        self, posterior: WeightedPosterior, summary: Summary, target: ArrayLike, kernel: Kernel
    ) -> None:
        self.posterior, self.summary, self.kernel = posterior, summary, kernel
        self.target = _kernel_points(np.atleast_1d(np.asarray(target, np.float64)))
        self._within_target = kernel(self.target, self.target).mean()

    def at(self, weights: np.ndarray, seed: int) -> QuadraticApproximation:
        """Sample the posterior, and estimate the squared MMD and its derivatives in the weights.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: The seed of the draws.

        Returns:
            An object with `value`, with `gradient` and `hessian_diagonal` of shape (rows,), and with
            `hessian_times(vector)`.

        Raises:
            InputError: The weights are invalid, the summary's shape does not fit the draws or the target,
                the summary or a log likelihood is not finite, there are more than 8,000 draws, or draws x
                rows is above 250 million.
        """
        draws = self.posterior.sample(weights, seed)
        points = _kernel_points(apply_summary(self.summary, draws))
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
