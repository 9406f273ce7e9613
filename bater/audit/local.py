"""An objective's value and derivatives at given weights, which is all that an optimiser sees of it."""

from abc import ABC, abstractmethod
from typing import Protocol, TypeVar

import numpy as np

STEPS = (-1, 1)


class LinearApproximation:
    """An objective's value, which is minimised, and its gradient with respect to the row weights.

    `value` is None where only the derivatives can be estimated.
    """

    def __init__(self, value: float | None, gradient: np.ndarray) -> None:
        self.value, self.gradient = value, gradient

    def change(self, step: int) -> np.ndarray:
        """Predict, for each row, the change in value if that row's weight alone moves by `step`, +1 or -1.

        It is infinite for a move that must not be made.
        """
        return step * self.gradient

    def changes(self) -> np.ndarray:
        """Return the predicted changes, 2 x rows: for one copy fewer of each row, then for one more."""
        return np.array([self.change(step) for step in STEPS])


class QuadraticApproximation(LinearApproximation, ABC):
    """A linear approximation with second derivatives. The rows x rows Hessian is applied, never formed."""

    @property
    @abstractmethod
    def hessian_diagonal(self) -> np.ndarray: ...

    @abstractmethod
    def hessian_times(self, vector: np.ndarray) -> np.ndarray: ...

    def change(self, step: int) -> np.ndarray:
        return step * self.gradient + self.hessian_diagonal / 2


Local_co = TypeVar("Local_co", bound=LinearApproximation, covariant=True)


class Objective(Protocol[Local_co]):
    """A function of the row weights that a search minimises. `at` gives its value and derivatives."""

    def at(self, weights: np.ndarray, seed: int) -> Local_co: ...
