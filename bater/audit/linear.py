"""The base class of the linear and the logistic regression, and the linear algebra that they share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bater.audit.posterior import WeightedPosterior
from bater.core.errors import InputError

# A column counts as dependent when its part orthogonal to the earlier ones is below this share of its norm.
_LEAST_OWN_SHARE = 1e-9


class UnidentifiedError(InputError):
    """The error for weights at which the remaining rows and the prior do not determine the parameters."""


@dataclass(frozen=True)
class Mode:
    """A regression's fit at the mode of its posterior.

    Attributes:
        coefficients: The mode, of shape (P,).
        root: An upper triangular matrix, P x P, such that root' root is the curvature at the mode.
        residuals: Each row's outcome minus its fitted mean.
        slopes: The first derivative of each row's fitted mean with respect to its linear predictor.
        bends: The second derivative of the same.
    """

    coefficients: np.ndarray
    root: np.ndarray
    residuals: np.ndarray
    slopes: np.ndarray
    bends: np.ndarray


class LinearPosterior(WeightedPosterior):
    """The base of the regressions. `design` is rows x coefficients; an intercept is a column of ones."""

    def __init__(self, design: np.ndarray, outcome: np.ndarray, draws: int) -> None:
        self.design, self.outcome = np.asarray(design, np.float64), np.asarray(outcome, np.float64)
        if self.design.ndim != 2 or self.outcome.shape != self.design.shape[:1]:
            raise InputError(
                "The design must be rows x coefficients, with one outcome a row. "
                f"Their shapes are {self.design.shape} and {self.outcome.shape}."
            )
        if not (np.isfinite(self.design).all() and np.isfinite(self.outcome).all()):
            raise InputError("The design or the outcome holds NaN or infinite values.")
        if draws < 1:
            raise InputError(f"The number of draws must be positive, but it is {draws}.")
        self.rows, self.draws = len(self.outcome), draws

    @abstractmethod
    def mode(self, weights: np.ndarray) -> Mode:
        """Fit the coefficients to the weighted rows.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).

        Returns:
            An object with the posterior mode `coefficients`, of shape (P,), the upper triangular `root` of
            the curvature there, of shape (P, P), and the rows' `residuals`, of shape (rows,).

        Raises:
            InputError: The weights are invalid or leave the coefficients undetermined.
        """

    @abstractmethod
    def marginal(self, weights: np.ndarray, direction: np.ndarray) -> Any:
        """Return the weighted posterior of the linear combination `direction @ coefficients`.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            direction: One factor for each coefficient, of shape (P,).

        Returns:
            A frozen SciPy distribution: Student's t in linear regression, and normal in logistic regression.

        Raises:
            InputError: The weights are invalid or leave the coefficients undetermined.
        """


def whiten(root: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return rows @ inverse(root). The result's dot products are the rows' under the inverse curvature."""
    return solve_triangular(root, rows.T, trans="T", check_finite=False).T


def triangle(matrix: np.ndarray) -> np.ndarray:
    """Return the upper triangular factor R of the matrix's QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def first_dependent(root: np.ndarray) -> int | None:
    """Return a matrix's first column that depends linearly on earlier ones, if any, given its QR factor R."""
    own = np.zeros(root.shape[1])
    own[: min(root.shape)] = np.abs(np.diagonal(root))
    dependent = np.flatnonzero(own <= _LEAST_OWN_SHARE * np.linalg.norm(root, axis=0))
    return int(dependent[0]) if len(dependent) else None
