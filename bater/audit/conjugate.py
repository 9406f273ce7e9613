"""Linear regression with a normal-inverse-gamma prior, whose weighted posterior is in closed form."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.special import digamma, gammaln

from bater.audit.linear import LinearPosterior, Mode, UnidentifiedError, first_dependent, triangle, whiten
from bater.audit.posterior import Draws
from bater.core.errors import InputError


@dataclass(frozen=True)
class NormalInverseGamma:
    """The conjugate prior, and the posterior, of a linear regression with P coefficients.

    1 / sigma^2 ~ Gamma(shape, rate), and coefficients ~ N(mean, sigma^2 inverse(root' root)). The
    distribution is proper if `shape` and `rate` are positive and `root` is invertible. Only a proper one can
    be sampled or compared.

    Attributes:
        mean: The mean of the coefficients, of shape (P,).
        root: The upper triangular square root of the coefficients' precision at sigma = 1, of shape (P, P).
        shape: The shape parameter of the gamma distribution.
        rate: The rate parameter of the gamma distribution.

    Raises:
        InputError: `root` is not upper triangular with a row for each entry of `mean`, or `rate` is
            negative or NaN.
    """

    mean: np.ndarray
    root: np.ndarray
    shape: float
    rate: float

    def __post_init__(self) -> None:
        square = np.ndim(self.mean) == 1 and np.shape(self.root) == 2 * np.shape(self.mean)
        if not square or np.tril(self.root, -1).any():
            raise InputError("`root` must be upper triangular, with a row for each entry of `mean`.")
        if not self.rate >= 0:
            raise InputError(f"The rate must not be negative, but it is {self.rate}.")

    @classmethod
    def flat(cls, coefficients: int) -> Self:
        """Return the improper prior 1 / sigma^2, which gives the estimates and intervals of least squares.

        Args:
            coefficients: The number of coefficients, P.
        """
        return cls(np.zeros(coefficients), np.zeros((coefficients, coefficients)), -coefficients / 2, 0.0)

    def expected_log_likelihood(self, design: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        """Compute the mean of each row's Gaussian log likelihood under this distribution, in closed form.

        Args:
            design: The design matrix, of shape (rows, P).
            outcome: The outcomes, of shape (rows,).

        Returns:
            An array of shape (rows,).
        """
        squares = self.shape / self.rate * (outcome - design @ self.mean) ** 2
        leverage = (whiten(self.root, design) ** 2).sum(1)
        return (digamma(self.shape) - np.log(2 * np.pi * self.rate) - squares - leverage) / 2

    def kl_to(self, other: "NormalInverseGamma") -> float:
        """Compute the Kullback-Leibler divergence KL(self || other), in nats.

        Args:
            other: A proper distribution over the same coefficients.
        """
        of_noise = (
            (self.shape - other.shape) * digamma(self.shape)
            + gammaln(other.shape)
            - gammaln(self.shape)
            + other.shape * np.log(self.rate / other.rate)
            + self.shape * (other.rate / self.rate - 1)
        )
        ratio = whiten(self.root, other.root)
        of_spread = ((ratio**2).sum() - len(ratio)) / 2 - np.log(np.abs(np.diagonal(ratio))).sum()
        of_mean = self.shape / self.rate * ((other.root @ (self.mean - other.mean)) ** 2).sum() / 2
        return float(of_noise + of_spread + of_mean)

    def sample(self, count: int, seed: int) -> Draws:
        """Draw independent samples of the coefficients and the noise's standard deviation.

        Args:
            count: The number of draws.
            seed: The seed of the random generator.

        Returns:
            Draws that hold "coefficients", of shape (count, P), and "sigma", of shape (count,).
        """
        rng = np.random.default_rng(seed)
        sigma = np.sqrt(self.rate / rng.gamma(self.shape, size=count))
        noise = solve_triangular(self.root, rng.standard_normal((len(self.mean), count))).T
        return Draws({"coefficients": self.mean + sigma[:, None] * noise, "sigma": sigma})


class ConjugateRegression(LinearPosterior):
    """Bayesian linear regression, outcome ~ N(design @ coefficients, sigma^2), solved in closed form.

    Args:
        design: The design matrix, of shape (rows, P). For an intercept, include a column of ones.
        outcome: The outcomes, of shape (rows,).
        prior: The prior. The default is `NormalInverseGamma.flat`, which gives least squares.
        draws: The number of draws that `sample` returns.

    Attributes:
        rows: The number of rows.

    Raises:
        InputError: The shapes of `design`, `outcome` and `prior` do not agree, the data are not finite, or
            `draws` is below 1.

    Example:
        >>> import numpy as np
        >>> from bater.audit import ConjugateRegression
        >>> design = np.column_stack([np.ones(4), [0, 0, 1, 1]])
        >>> posterior = ConjugateRegression(design, np.array([1.0, 3.0, 5.0, 9.0]))
        >>> posterior.exact(np.ones(4)).mean.round(2)
        array([2., 5.])
    """

    def __init__(
        self,
        design: np.ndarray,
        outcome: np.ndarray,
        prior: NormalInverseGamma | None = None,
        draws: int = 2000,
    ) -> None:
        super().__init__(design, outcome, draws)
        width = self.design.shape[1]
        self.prior = prior or NormalInverseGamma.flat(width)
        if len(self.prior.mean) != width:
            raise InputError(f"The design has {width} coefficients, and the prior has another number.")

    def exact(self, weights: np.ndarray) -> NormalInverseGamma:
        """Compute the exact posterior when each row counts as often as its weight says.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).

        Raises:
            InputError: The weights are invalid, or the weighted rows and the prior do not determine the
                coefficients.
        """
        weights, prior = self.checked(weights), self.prior
        # One QR of the data above the prior. The normal equations would square the condition number.
        data = np.sqrt(weights)[:, None] * np.column_stack([self.design, self.outcome])
        of_prior = np.column_stack([prior.root, prior.root @ prior.mean])
        upper = triangle(np.vstack([data, of_prior]))
        root, shape = upper[:-1, :-1], prior.shape + weights.sum() / 2
        if shape <= 0 or first_dependent(root) is not None:
            raise UnidentifiedError(
                "The rows that are left do not determine the coefficients. Give a proper prior, protect "
                "the rows of rare groups, or lower the budget."
            )
        mean = solve_triangular(root, upper[:-1, -1])
        return NormalInverseGamma(mean, root, shape, prior.rate + upper[-1, -1] ** 2 / 2)

    def mode(self, weights: np.ndarray) -> Mode:
        fit = self.exact(weights)
        residuals = self.outcome - self.design @ fit.mean
        return Mode(fit.mean, fit.root, residuals, np.ones(self.rows), np.zeros(self.rows))

    def marginal(self, weights: np.ndarray, direction: np.ndarray) -> Any:
        fit = self.exact(weights)
        scale = np.sqrt(fit.rate / fit.shape) * np.linalg.norm(whiten(fit.root, direction))
        # SciPy takes no scale of 0, which a perfect fit has.
        return stats.t(2 * fit.shape, direction @ fit.mean, max(scale, np.finfo(float).tiny))

    def sample(self, weights: np.ndarray, seed: int, fresh: bool = False) -> Draws:
        """Draw independent samples from the exact weighted posterior.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: The seed of the random generator.
            fresh: Ignored, since no state is kept between calls.

        Returns:
            Draws that hold "coefficients", of shape (draws, P), and "sigma", of shape (draws,).

        Raises:
            InputError: The weights are invalid, or the weighted rows and the prior do not determine the
                coefficients.
        """
        return self.exact(weights).sample(self.draws, seed)

    def log_likelihood(self, draws: Draws) -> np.ndarray:
        sigma = draws["sigma"][:, None]
        values = draws["coefficients"] @ self.design.T
        values -= self.outcome  # in place, since this is the largest array of an audit
        np.square(values, out=values)
        values /= -2 * sigma**2
        values -= np.log(np.sqrt(2 * np.pi) * sigma)
        return values
