"""A posterior in which each row has a weight: prior x exp(weights . the rows' log likelihoods)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bater.core.errors import InputError, did_you_mean, listing

MOST_CELLS = 250_000_000  # draws x rows, held at once in float64


@dataclass(frozen=True)
class Draws:
    """Each value has one entry a draw along its first axis, chain after chain."""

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
    """A weight of 0 deletes a row, and 2 repeats it. Weights need not be whole."""

    # Whether the draws come from a stand-in for the posterior. Those can certify nothing.
    approximate: ClassVar[bool] = False
    rows: int

    @abstractmethod
    def sample(self, weights: np.ndarray, seed: int, fresh: bool = False) -> Draws:
        """A sampler may go on from where its last call ended, unless `fresh`."""

    @abstractmethod
    def log_likelihood(self, draws: Draws) -> np.ndarray:
        """Draws x rows, unweighted, in a new array."""

    def checked(self, weights: np.ndarray) -> np.ndarray:
        weights = np.asarray(weights, np.float64)
        if weights.shape != (self.rows,):
            raise InputError(f"There are {self.rows:,} rows, but the weights have shape {weights.shape}.")
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError("Weights must be finite, and not negative.")
        return weights

    def centred_log_likelihood(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """Draws x rows less each row's mean, and those means."""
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


def summarised(summary: Summary, draws: Draws) -> np.ndarray:
    """The summary's values, once they are known to be usable."""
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
    return values.reshape(len(values), -1)
