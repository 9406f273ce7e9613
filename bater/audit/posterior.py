"""`WeightedPosterior`, a Bayesian model in which each row of the data has a weight, and its `Draws`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bater.core.errors import InputError, did_you_mean, listing

MOST_CELLS = 250_000_000  # draws x rows, held at once in float64


@dataclass(frozen=True)
class Draws:
    """Samples from a posterior. `draws[name]` gives one parameter's array, and `len(draws)` their number.

    Looking up a name that the draws do not hold raises `InputError`.

    Attributes:
        values: Each parameter's array by name. The first axis has one entry a draw, chain after chain.
        chains: The number of chains, which must be equally long. Independent draws count as one chain.
        divergences: The number of divergent transitions that the sampler reported.
    """

    values: Mapping[str, np.ndarray]
    chains: int = 1
    divergences: int = 0

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.values:
            raise InputError(
                f"The draws hold no {name!r}.{did_you_mean(name, self.values)} "
                f"They hold {listing(self.values)}."
            )
        return self.values[name]

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))


# One number, or one vector, for each draw.
Summary = Callable[[Draws], np.ndarray]


class WeightedPosterior(ABC):
    """The base class of a model whose posterior is prior * exp(sum of weight * log likelihood over rows).

    A weight of 0 deletes a row, and 2 repeats it. Weights need not be integers. To audit a model of your own,
    set `rows` and implement `sample` and `log_likelihood`.

    Attributes:
        rows: The number of rows in the data.
        approximate: Whether the draws come from an approximation to the posterior. If so, a `Decision` gets
            no certificate. It is a class attribute, and false by default.
    """

    approximate: ClassVar[bool] = False
    rows: int

    @abstractmethod
    def sample(self, weights: np.ndarray, seed: int, fresh: bool = False) -> Draws:
        """Draw from the posterior in which each row counts as often as its weight says.

        Args:
            weights: The non-negative weight of each row, of shape (rows,).
            seed: The seed of the draws.
            fresh: Whether the draws must be independent of earlier calls. Otherwise a sampler may go on from
                where its last call ended.
        """

    @abstractmethod
    def log_likelihood(self, draws: Draws) -> np.ndarray:
        """Compute each row's unweighted log likelihood under each draw.

        Args:
            draws: Draws of the model's parameters, as `sample` returns them.

        Returns:
            A new array of shape (draws, rows), which the caller may overwrite.
        """

    def checked(self, weights: np.ndarray) -> np.ndarray:
        """Validate weights, and return them as a float64 array.

        Args:
            weights: The weight of each row.

        Raises:
            InputError: The shape is not (rows,), or a weight is negative or not finite.
        """
        weights = np.asarray(weights, np.float64)
        if weights.shape != (self.rows,):
            raise InputError(f"There are {self.rows:,} rows, but the weights have shape {weights.shape}.")
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError("Weights must be finite, and not negative.")
        return weights

    def centred_log_likelihood(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """Compute the log likelihoods, and subtract from each row's its mean over the draws.

        Args:
            draws: Draws of the model's parameters, as `sample` returns them.

        Returns:
            The centred log likelihoods, of shape (draws, rows), and the means, of shape (rows,).

        Raises:
            InputError: Draws x rows is above 250 million, or a log likelihood is not finite.
        """
        if len(draws) * self.rows > MOST_CELLS:
            raise InputError(
                f"{len(draws):,} draws x {self.rows:,} rows is past the limit of {MOST_CELLS:,}. "
                "Take fewer draws."
            )
        values = self.log_likelihood(draws)
        means = values.mean(0)
        if len(broken := np.flatnonzero(~np.isfinite(means))):
            raise InputError(
                f"The log likelihood is NaN or infinite for some draws in rows {listing(broken)}."
            )
        values -= means
        return values, means


def apply_summary(summary: Summary, draws: Draws) -> np.ndarray:
    """Apply a summary to the draws, and raise an InputError unless each gives a finite number or vector."""
    values = np.asarray(summary(draws), np.float64)
    if values.ndim not in (1, 2) or len(values) != len(draws):
        raise InputError(
            f"A summary must give a number or a vector for each of the {len(draws):,} draws, "
            f"but it gave shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise InputError("The summary is NaN or infinite for some draws.")
    return values


def as_columns(values: np.ndarray) -> np.ndarray:
    """Reshape an array to a matrix with one row for each entry of its first axis."""
    return values.reshape(len(values), -1)
