"""An objective near given weights: all that an optimiser sees of it."""

from abc import ABC, abstractmethod
from typing import Protocol, TypeVar

import numpy as np

STEPS = (-1, 1)


class LinearApproximation:
    """`value` is to be made small. It is None where only its derivatives can be estimated."""

    def __init__(self, value: float | None, gradient: np.ndarray) -> None:
        self.value, self.gradient = value, gradient

    def change(self, step: int) -> np.ndarray:
        """For each row, the best guess at the change in value if its weight alone moves by +1 or -1.

        It is infinite for a move that must not be made.
        """
        return step * self.gradient

    def changes(self) -> np.ndarray:
        """Steps x rows."""
        return np.array([self.change(step) for step in STEPS])


class QuadraticApproximation(LinearApproximation, ABC):
    """The Hessian is rows x rows, so it is only ever applied."""

    @property
    @abstractmethod
    def hessian_diagonal(self) -> np.ndarray: ...

    @abstractmethod
    def hessian_times(self, vector: np.ndarray) -> np.ndarray: ...

    def change(self, step: int) -> np.ndarray:
        return step * self.gradient + self.hessian_diagonal / 2


Local_co = TypeVar("Local_co", bound=LinearApproximation, covariant=True)


class Objective(Protocol[Local_co]):
    def at(self, weights: np.ndarray, seed: int) -> Local_co: ...
