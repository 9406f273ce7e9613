"""Searches that move integer weights within the limits. None is sure to find the best weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from bater.audit.limits import Limits
from bater.audit.local import STEPS, LinearApproximation, Objective, QuadraticApproximation
from bater.core.errors import InputError
from bater.core.seeds import step_seed


class Optimiser(Protocol):
    def __call__(
        self, objective: Objective[QuadraticApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray: ...


@dataclass(frozen=True)
class OneStep:
    """The optimiser that takes one gradient, at the unchanged data.

    Of the rows that may move against the gradient, the `limits.budget` steepest are each deleted or repeated
    once.
    """

    def __call__(
        self, objective: Objective[LinearApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray:
        """Search for integer weights that lower the objective.

        Args:
            objective: What to minimise, such as `Moments` or `Contrast`.
            limits: The weights that may be chosen.
            seed: The seed of the objective's draws.

        Returns:
            Integer weights within the limits, of shape (rows,).
        """
        weights = np.ones(limits.rows, int)
        gradient = objective.at(weights, step_seed(seed, "audit/one_step")).gradient
        usable = np.where(gradient > 0, limits.can_move(weights, -1), limits.can_move(weights, 1))
        gains = np.abs(gradient) * usable
        steepest = np.argsort(-gains, kind="stable")[: limits.budget]
        weights[steepest] -= np.sign(gradient * usable)[steepest].astype(int)
        return weights


@dataclass(frozen=True)
class ISCD:
    """Integer-steps coordinate descent: refit, move the most promising row's weight by one, and repeat.

    It may undo a move, but never makes the same move from the same weights twice. It stops when no new move
    is predicted to gain, or after `limits.budget + extra_steps` moves.

    Attributes:
        order: 1 predicts a move's gain from the gradient alone. 2 also uses the Hessian's diagonal, or for
            `Contrast` a rank-one update of the fit.
        extra_steps: The number of moves allowed beyond the budget, with which earlier ones can be replaced.

    Raises:
        InputError: `order` is neither 1 nor 2, or `extra_steps` is negative.

    Example:
        >>> import numpy as np
        >>> from bater.audit import ISCD, ConjugateRegression, Contrast, Limits
        >>> posterior = ConjugateRegression(np.ones((5, 1)), np.array([1.0, 2.0, 9.0, 3.0, 2.0]))
        >>> ISCD()(Contrast(posterior, [1]), Limits(rows=5, budget=1))  # lower the mean
        array([1, 1, 0, 1, 1])
    """

    order: Literal[1, 2] = 2
    extra_steps: int = 10

    def __post_init__(self) -> None:
        if self.order not in (1, 2) or self.extra_steps < 0:
            raise InputError("ISCD takes an order of 1 or 2, and no negative number of extra steps.")

    def __call__(
        self, objective: Objective[LinearApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray:
        """Search for integer weights that lower the objective.

        Args:
            objective: What to minimise, such as `Moments` or `Contrast`.
            limits: The weights that may be chosen.
            seed: The seed from which each refit's own seed is derived.

        Returns:
            Integer weights within the limits, of shape (rows,): those with the lowest value seen, or the last
            ones if the objective has no value, as with `ForwardKL`.
        """
        weights = np.ones(limits.rows, int)
        best, lowest = weights, np.inf
        made: set[tuple[bytes, bytes]] = set()
        for number in range(limits.budget + self.extra_steps + 1):
            value, predicted = self._guess(objective, weights, step_seed(seed, f"audit/iscd/{number}"))
            if value is None or value < lowest:
                best, lowest = weights, np.inf if value is None else value
            here, moves = _key(weights), gainful_moves(predicted, limits, weights)
            if (moved := next((each for each in moves if (here, _key(each)) not in made), None)) is None:
                break
            made.add((here, _key(moved)))
            weights = moved
        return best

    def _guess(
        self, objective: Objective[LinearApproximation], weights: np.ndarray, seed: int
    ) -> tuple[float | None, np.ndarray]:
        """The objective's value, and each move's predicted change in it, 2 x rows.

        It is a function of its own so that one fit's draws are freed before the next are made.
        """
        local = objective.at(weights, seed)
        return local.value, (
            local if self.order == 2 else LinearApproximation(local.value, local.gradient)
        ).changes()


def gainful_moves(predicted: np.ndarray, limits: Limits, weights: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the weights after each allowed move whose predicted change is negative, the best first."""
    left = np.where([limits.can_move(weights, step) for step in STEPS], predicted, np.inf)
    # Not sorted, since few are ever asked for.
    while left.min() < 0:
        which, row = np.unravel_index(left.argmin(), left.shape)
        left[which, row], moved = np.inf, weights.copy()
        moved[row] += STEPS[which]
        yield moved


def _key(weights: np.ndarray) -> bytes:
    changed = np.flatnonzero(weights != 1)
    return changed.tobytes() + weights[changed].tobytes()
