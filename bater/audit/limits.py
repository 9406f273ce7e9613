"""The constraints on the row weights that a poisoner may choose."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from bater.core.errors import InputError

_BISECTIONS = 60


@dataclass(frozen=True, eq=False)
class Limits:
    """The row weights that a search may choose: sum |weight - 1| <= budget, and 0 <= weight <= max_repeats.

    A row's weight is its number of copies: 0 deletes it, 1 leaves it alone and 2 repeats it once.

    Attributes:
        rows: The number of rows in the data.
        budget: The most deletions plus extra copies.
        max_repeats: The most copies of one row. With 1, rows are only deleted.
        protected: A boolean mask of shape (rows,). The rows where it is true keep the weight 1.

    Raises:
        InputError: `budget` or `max_repeats` is not an integer of at least 1, `protected` is not a boolean
            for each row, or the budget is more than the unprotected rows can use.

    Example:
        >>> import numpy as np
        >>> from bater.audit import Limits
        >>> limits = Limits(rows=4, budget=1, protected=np.array([True, False, False, False]))
        >>> limits.round(limits.project(np.array([0.0, 0.0, 1.2, 1.0])))
        array([1, 0, 1, 1])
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
        """The boolean mask of the rows that are not protected, of shape (rows,)."""
        return np.ones(self.rows, bool) if self.protected is None else ~np.asarray(self.protected)

    def can_move(self, weights: np.ndarray, step: int) -> np.ndarray:
        """Find the rows whose weight may change by one step. A move back toward 1 needs no budget.

        Args:
            weights: The current integer weights, of shape (rows,).
            step: -1 for one copy fewer, or +1 for one more.

        Returns:
            A boolean mask of shape (rows,).
        """
        moved = weights + step
        affordable = (np.abs(moved - 1) < np.abs(weights - 1)) | (np.abs(weights - 1).sum() < self.budget)
        return self.free & (moved >= 0) & (moved <= self.max_repeats) & affordable

    def project(self, point: np.ndarray, metric: np.ndarray | float = 1.0) -> np.ndarray:
        """Find the real weights within the limits that minimise sum metric * (weight - point)^2.

        Args:
            point: Any real weights, of shape (rows,).
            metric: The positive cost of moving a weight: one number, or one for each row.

        Returns:
            Real weights of shape (rows,).
        """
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
        """Round real weights to integers without exceeding the budget.

        Each distance from 1 is rounded down. Those whose fraction is above 0.5 are then rounded up, the
        largest fraction first, while budget remains.

        Args:
            weights: Real weights within the limits, of shape (rows,), as `project` returns them.

        Returns:
            Integer weights of shape (rows,).
        """
        whole, fractions = np.divmod(np.abs(weights - 1), 1)
        largest = np.argsort(-fractions, kind="stable")[: self.budget - int(whole.sum())]
        whole[largest[fractions[largest] > 0.5]] += 1
        return (1 + np.sign(weights - 1) * whole).astype(int)


def deleted_rows(weights: np.ndarray) -> np.ndarray:
    """Return the positions of the rows whose weight is 0."""
    return np.flatnonzero(weights == 0)


def repeated_rows(weights: np.ndarray) -> np.ndarray:
    """Return the positions of the repeated rows, each listed once for each extra copy."""
    return np.repeat(np.arange(len(weights)), np.maximum(weights - 1, 0).astype(int))
