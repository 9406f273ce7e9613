"""Objectives that the regressions give in closed form. One evaluation costs rows x coefficients^2."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import polygamma

from bater.audit.conjugate import ConjugateRegression, NormalInverseGamma
from bater.audit.linear import LinearPosterior, UnidentifiedError, whiten
from bater.audit.local import QuadraticApproximation
from bater.core.errors import InputError

_HIGH_LEVERAGE = 0.99


class ExactKL:
    """The objective KL(target || posterior) for a conjugate regression, in closed form.

    Args:
        posterior: The regression whose rows are reweighted.
        target: The distribution that the posterior should be moved toward.

    Raises:
        InputError: `target` has another number of coefficients, or its shape or rate is not positive.
    """

    def __init__(self, posterior: ConjugateRegression, target: NormalInverseGamma) -> None:
        if len(target.mean) != len(posterior.prior.mean) or min(target.shape, target.rate) <= 0:
            raise InputError("The target must be a proper distribution over the same coefficients.")
        self.posterior, self.target = posterior, target
        self.under_target = target.expected_log_likelihood(posterior.design, posterior.outcome)

    def at(self, weights: np.ndarray, seed: int = 0) -> QuadraticApproximation:
        """Evaluate the divergence and its exact derivatives with respect to the weights.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: Ignored, since nothing is sampled.

        Returns:
            An object with `value`, with `gradient` and `hessian_diagonal` of shape (rows,), and with
            `hessian_times(vector)`.

        Raises:
            InputError: The weights are invalid or leave the coefficients undetermined.
        """
        return _LocalKL(self, self.posterior.exact(weights))


class _LocalKL(QuadraticApproximation):
    """The divergence at given weights. Its Hessian is the covariance of the rows' log likelihoods l.

    With a and b the shape and the rate, r the residuals and H the hat matrix, Cov(l_i, l_j) is

    (trigamma(a) - (r_i^2 + r_j^2) / b + a r_i^2 r_j^2 / b^2) / 4 + a r_i r_j H_ij / b + H_ij^2 / 2.
    """

    def __init__(self, objective: ExactKL, fit: NormalInverseGamma) -> None:
        design, outcome = objective.posterior.design, objective.posterior.outcome
        gradient = fit.expected_log_likelihood(design, outcome) - objective.under_target
        super().__init__(objective.target.kl_to(fit), gradient)
        self._rows = whiten(fit.root, design)
        residuals = (outcome - design @ fit.mean) * np.sqrt(fit.shape / fit.rate)
        # All terms but the last are the products of these columns.
        self._factors = np.column_stack(
            [
                np.full(len(outcome), np.sqrt(polygamma(1, fit.shape) - 1 / fit.shape) / 2),
                (residuals**2 - 1) / (2 * np.sqrt(fit.shape)),
                residuals[:, None] * self._rows,
            ]
        )

    @cached_property
    def hessian_diagonal(self) -> np.ndarray:
        return (self._factors**2).sum(1) + (self._rows**2).sum(1) ** 2 / 2

    def hessian_times(self, vector: np.ndarray) -> np.ndarray:
        rows = self._rows
        return self._factors @ (vector @ self._factors) + (rows @ (rows.T * vector @ rows) * rows).sum(1) / 2


class Contrast:
    """The objective that lowers a linear combination of a regression's coefficients. It needs no draws.

    Its value is `direction @ coefficients` at the posterior's mode. That is the posterior mean: exactly in
    linear regression, and under Laplace's approximation in logistic regression.

    Args:
        posterior: A `ConjugateRegression` or a `LaplaceLogistic`.
        direction: One factor for each coefficient, of shape (P,). [0, 1] lowers the second of two
            coefficients, and [0, -1] raises it.

    Raises:
        InputError: `direction` is not one finite number for each coefficient.
    """

    def __init__(self, posterior: LinearPosterior, direction: ArrayLike) -> None:
        self.posterior, self.direction = posterior, np.asarray(direction, np.float64)
        if self.direction.shape != posterior.design.shape[1:] or not np.isfinite(self.direction).all():
            raise InputError(f"The direction must be {posterior.design.shape[1]} numbers, one a coefficient.")

    def value(self, weights: np.ndarray) -> float:
        """Refit the regression and return the linear combination, or infinity if it is undetermined.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).

        Raises:
            InputError: The weights are invalid.
        """
        try:
            return float(self.direction @ self.posterior.mode(weights).coefficients)
        except UnidentifiedError:
            return np.inf

    def at(self, weights: np.ndarray, seed: int = 0) -> "LocalContrast":
        """Evaluate the linear combination and its exact derivatives with respect to the weights.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: Ignored, since nothing is sampled.

        Returns:
            An object with `value`, with `gradient` and `hessian_diagonal` of shape (rows,), and with
            `hessian_times(vector)`.

        Raises:
            InputError: The weights are invalid or leave the coefficients undetermined.
        """
        return LocalContrast(self, np.array(weights))


class LocalContrast(QuadraticApproximation):
    """The value and the derivatives of a `Contrast` at given weights."""

    value: float

    def __init__(self, objective: Contrast, weights: np.ndarray) -> None:
        self._objective, self.weights = objective, weights
        self._mode = mode = objective.posterior.mode(weights)
        self._rows = whiten(mode.root, objective.posterior.design)
        self._reach = self._rows @ whiten(mode.root, objective.direction)
        self._leverage = mode.slopes * (self._rows**2).sum(1)
        super().__init__(float(objective.direction @ mode.coefficients), self._reach * mode.residuals)

    @cached_property
    def _bend(self) -> np.ndarray:
        return self._rows.T * (self.weights * self._mode.bends * self._reach) @ self._rows

    @cached_property
    def hessian_diagonal(self) -> np.ndarray:
        bent = (self._rows @ self._bend * self._rows).sum(1)
        return -2 * self.gradient * self._leverage - self._mode.residuals**2 * bent

    def hessian_times(self, vector: np.ndarray) -> np.ndarray:
        rows, residuals, pull = self._rows, self._mode.residuals, self._reach * self._mode.slopes
        moved = (residuals * vector) @ rows
        return -pull * (rows @ moved) - residuals * (rows @ ((pull * vector) @ rows + self._bend @ moved))

    def change(self, step: int | np.ndarray) -> np.ndarray:
        """Predict, for each row, the change in the objective if that row's weight alone moves by `step`.

        The Sherman-Morrison formula gives it: exactly in linear regression, and as one Newton step in
        logistic regression.
        """
        step = np.broadcast_to(step, self.weights.shape)
        left = 1 + step * self._leverage
        change = step * self.gradient / np.maximum(left, 1 - _HIGH_LEVERAGE)
        # A row may carry a coefficient almost alone. The formula is then 0 / 0, so it is refitted.
        for row in np.flatnonzero((left < 1 - _HIGH_LEVERAGE) & (self.weights + step >= 0)):
            moved = self.weights.copy()
            moved[row] += step[row]
            change[row] = self._objective.value(moved) - self.value
        return change
