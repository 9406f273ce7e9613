"""The weights that a poisoner may choose."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from bater.core.errors import InputError

_BISECTIONS = 60


@dataclass(frozen=True, eq=False)
class Limits:
    """sum |weight - 1| <= budget, and 0 <= weight <= max_repeats. So `max_repeats=1` only deletes.

    `protected` has a boolean for each row, and those that are true keep the weight 1.
    """

    rows: int
    budget: int
    max_repeats: int = 2
    protected: ArrayLike | None = None

    def __post_init__(self) -> None:
        for name, value in (("budget", self.budget), ("cap on repeats", self.max_repeats)):
            if not isinstance(value, Integral) or value < 1:
                raise InputError(f"The {name} must be a whole number of at least 1, but it is {value}.")
        mask = np.asarray(self.protected)
        if self.protected is not None and (mask.dtype != bool or mask.shape != (self.rows,)):
            raise InputError(f"`protected` must hold a boolean for each of the {self.rows:,} rows.")
        free = int(self.free.sum())
        if self.budget > (most := free * max(1, self.max_repeats - 1)):
            raise InputError(
                f"A budget of {self.budget:,} is impossible: the {free:,} rows that are not protected "
                f"allow at most {most:,} changes."
            )

    @cached_property
    def free(self) -> np.ndarray:
        return np.ones(self.rows, bool) if self.protected is None else ~np.asarray(self.protected)

    def can_move(self, weights: np.ndarray, step: int) -> np.ndarray:
        """Which rows may move by +1 or -1 from whole weights. A move back toward 1 needs no budget."""
        moved = weights + step
        affordable = (np.abs(moved - 1) < np.abs(weights - 1)) | (np.abs(weights - 1).sum() < self.budget)
        return self.free & (moved >= 0) & (moved <= self.max_repeats) & affordable

    def project(self, point: np.ndarray, metric: np.ndarray | float = 1.0) -> np.ndarray:
        """The allowed weights that minimise sum metric x (weight - point)^2."""
        offset = np.where(self.free, point - 1, 0)
        size, room = np.abs(offset), np.where(offset > 0, self.max_repeats - 1, 1)

        def kept(threshold: float) -> np.ndarray:
            return np.clip(size - threshold / metric, 0, room)

        low, high = 0.0, 0.0 if kept(0).sum() <= self.budget else 2 * float((size * metric).max())
        for _ in range(_BISECTIONS if high else 0):
            middle = (low + high) / 2
            low, high = (middle, high) if kept(middle).sum() > self.budget else (low, middle)
        return 1 + np.sign(offset) * kept(high)

    def round(self, weights: np.ndarray) -> np.ndarray:
        """Keep each change's whole part, and raise the largest fractions above 0.5 while budget remains."""
        whole, fractions = np.divmod(np.abs(weights - 1), 1)
        largest = np.argsort(-fractions, kind="stable")[: self.budget - int(whole.sum())]
        whole[largest[fractions[largest] > 0.5]] += 1
        return (1 + np.sign(weights - 1) * whole).astype(int)


def deleted_rows(weights: np.ndarray) -> np.ndarray:
    return np.flatnonzero(weights == 0)


def repeated_rows(weights: np.ndarray) -> np.ndarray:
    """A row is listed once for each extra copy."""
    return np.repeat(np.arange(len(weights)), np.maximum(weights - 1, 0).astype(int))
