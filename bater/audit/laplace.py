"""Bayesian logistic regression by Laplace's approximation."""

from typing import Any

import numpy as np
from scipy import optimize, stats
from scipy.linalg import cholesky, solve_triangular
from scipy.special import expit, log_expit

from bater.audit.linear import LinearPosterior, Mode, UnidentifiedError, whiten
from bater.audit.posterior import Draws
from bater.core.errors import InputError

_MOST_DISTANCE_TO_MODE = 1e-4  # in posterior deviations


class LaplaceLogistic(LinearPosterior):
    """Bayesian logistic regression, whose posterior is approximated by a Gaussian at its mode (Laplace).

    The model is outcome ~ Bernoulli(sigmoid(design @ coefficients)), with coefficients ~ N(0, prior_std^2).

    Args:
        design: The design matrix, of shape (rows, P). For an intercept, include a column of ones.
        outcome: The outcomes, each 0 or 1, of shape (rows,).
        prior_std: The prior's standard deviation: one number, or one for each coefficient.
        draws: The number of draws that `sample` returns.

    Attributes:
        rows: The number of rows.
        approximate: True, so a `Decision` on this model gets no certificate.

    Raises:
        InputError: The shapes do not agree, the data are not finite, an outcome is neither 0 nor 1,
            `prior_std` is not positive, or `draws` is below 1.
    """

    approximate = True

    def __init__(
        self, design: np.ndarray, outcome: np.ndarray, prior_std: float | np.ndarray = 10.0, draws: int = 2000
    ) -> None:
        super().__init__(design, outcome, draws)
        if not np.isin(self.outcome, (0, 1)).all():
            raise InputError("The outcome of a logistic regression must be 0 or 1.")
        width = self.design.shape[1]
        if np.shape(prior_std) not in ((), (width,)) or not np.all(np.greater(prior_std, 0)):
            raise InputError(f"prior_std must be one positive number, or {width} of them.")
        self.precision = np.full(width, prior_std, np.float64) ** -2
        self._signs = 2 * self.outcome - 1

    def mode(self, weights: np.ndarray) -> Mode:
        weights = self.checked(weights)

        def loss(at: np.ndarray) -> tuple[float, np.ndarray]:
            logits = self.design @ at
            value = self.precision @ at**2 / 2 - weights @ log_expit(self._signs * logits)
            return value, self.precision * at - (weights * (self.outcome - expit(logits))) @ self.design

        def curvature(at: np.ndarray) -> np.ndarray:
            logits = self.design @ at
            slopes = expit(logits) * expit(-logits)
            return self.design.T * (weights * slopes) @ self.design + np.diag(self.precision)

        start = np.zeros(len(self.precision))
        found = optimize.minimize(loss, start, method="trust-exact", jac=True, hess=curvature, tol=1e-9)
        root = cholesky(curvature(found.x))
        # Not `found.success`, which is false whenever rounding ends the search first.
        if np.linalg.norm(whiten(root, found.jac)) > _MOST_DISTANCE_TO_MODE:
            raise UnidentifiedError("The logistic regression did not converge. Narrow its prior.")
        fitted = expit(self.design @ found.x)
        slopes = fitted * (1 - fitted)
        return Mode(found.x, root, self.outcome - fitted, slopes, slopes * (1 - 2 * fitted))

    def marginal(self, weights: np.ndarray, direction: np.ndarray) -> Any:
        mode = self.mode(weights)
        return stats.norm(direction @ mode.coefficients, np.linalg.norm(whiten(mode.root, direction)))

    def sample(self, weights: np.ndarray, seed: int, fresh: bool = False) -> Draws:
        """Draw independent samples from the Gaussian approximation to the weighted posterior.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: The seed of the random generator.
            fresh: Ignored, since no state is kept between calls.

        Returns:
            Draws that hold "coefficients", of shape (draws, P).

        Raises:
            InputError: The weights are invalid, or the search for the mode does not converge.
        """
        mode = self.mode(weights)
        noise = np.random.default_rng(seed).standard_normal((len(mode.coefficients), self.draws))
        return Draws({"coefficients": mode.coefficients + solve_triangular(mode.root, noise).T})

    def log_likelihood(self, draws: Draws) -> np.ndarray:
        values = draws["coefficients"] @ (self._signs * self.design.T)
        return log_expit(values, out=values)
