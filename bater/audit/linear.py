"""What the regressions share: a design matrix, and a fit whose derivatives in the weights are known."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bater.audit.posterior import WeightedPosterior
from bater.core.errors import InputError

# A column is a mix of the earlier ones when less than this share of its length is its own.
_LEAST_OWN_SHARE = 1e-9


class UnidentifiedError(InputError):
    """The rows that are left, with the prior, do not determine the parameters."""


@dataclass(frozen=True)
class Mode:
    """The coefficients' mode. `root` is upper triangular, and root' root is the curvature there.

    For each row, `residuals` is the outcome less its fitted mean, and `slopes` and `bends` are the first and
    second derivative of that mean in the linear predictor.
    """

    coefficients: np.ndarray
    root: np.ndarray
    residuals: np.ndarray
    slopes: np.ndarray
    bends: np.ndarray


class LinearPosterior(WeightedPosterior):
    """`design` is rows x coefficients. An intercept is a column of ones in it."""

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
    def mode(self, weights: np.ndarray) -> Mode: ...

    @abstractmethod
    def marginal(self, weights: np.ndarray, direction: np.ndarray) -> Any:
        """The posterior of direction . coefficients, as a frozen SciPy distribution."""


def whitened(root: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """rows @ inverse(root). Dot products of whitened rows are those under the inverse curvature."""
    return solve_triangular(root, rows.T, trans="T", check_finite=False).T


def triangle(matrix: np.ndarray) -> np.ndarray:
    """The R of its QR."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def first_dependent(root: np.ndarray) -> int | None:
    """Given a matrix's triangle, its first column that is a mix of the earlier ones."""
    own = np.zeros(root.shape[1])
    own[: min(root.shape)] = np.abs(np.diagonal(root))
    dependent = np.flatnonzero(own <= _LEAST_OWN_SHARE * np.linalg.norm(root, axis=0))
    return int(dependent[0]) if len(dependent) else None
