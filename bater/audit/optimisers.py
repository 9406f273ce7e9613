"""Searches that move whole weights within the limits. None is sure to find the best."""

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
    """One gradient. The rows with the steepest usable slopes each move by one."""

    def __call__(
        self, objective: Objective[LinearApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray:
        weights = np.ones(limits.rows, int)
        gradient = objective.at(weights, step_seed(seed, "audit/one_step")).gradient
        usable = np.where(gradient > 0, limits.can_move(weights, -1), limits.can_move(weights, 1))
        gains = np.abs(gradient) * usable
        steepest = np.argsort(-gains, kind="stable")[: limits.budget]
        weights[steepest] -= np.sign(gradient * usable)[steepest].astype(int)
        return weights


@dataclass(frozen=True)
class ISCD:
    """Integer-steps coordinate descent: refit, move the most promising row by one, and repeat.

    It may take a move back, and then tries another. It stops when no new move promises a gain, or after
    budget + `extra_steps` moves. It gives the weights of the lowest value, or without values the last.
    """

    order: Literal[1, 2] = 2
    extra_steps: int = 10

    def __post_init__(self) -> None:
        if self.order not in (1, 2) or self.extra_steps < 0:
            raise InputError("ISCD takes an order of 1 or 2, and no negative number of extra steps.")

    def __call__(
        self, objective: Objective[LinearApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray:
        weights = np.ones(limits.rows, int)
        best, lowest = weights, np.inf
        made: set[tuple[bytes, bytes]] = set()
        for number in range(limits.budget + self.extra_steps + 1):
            value, promised = self._guess(objective, weights, step_seed(seed, f"audit/iscd/{number}"))
            if value is None or value < lowest:
                best, lowest = weights, np.inf if value is None else value
            here, moves = _key(weights), gainful_moves(promised, limits, weights)
            if (moved := next((each for each in moves if (here, _key(each)) not in made), None)) is None:
                break
            made.add((here, _key(moved)))
            weights = moved
        return best

    def _guess(
        self, objective: Objective[LinearApproximation], weights: np.ndarray, seed: int
    ) -> tuple[float | None, np.ndarray]:
        """A function of its own, so that one fit's draws are freed before the next are made."""
        local = objective.at(weights, seed)
        return local.value, (
            local if self.order == 2 else LinearApproximation(local.value, local.gradient)
        ).changes()


def gainful_moves(promised: np.ndarray, limits: Limits, weights: np.ndarray) -> Iterator[np.ndarray]:
    """The weights after each allowed move that promises a gain, the best first."""
    left = np.where([limits.can_move(weights, step) for step in STEPS], promised, np.inf)
    # Not sorted, since few are ever asked for.
    while left.min() < 0:
        which, row = np.unravel_index(left.argmin(), left.shape)
        left[which, row], moved = np.inf, weights.copy()
        moved[row] += STEPS[which]
        yield moved


def _key(weights: np.ndarray) -> bytes:
    changed = np.flatnonzero(weights != 1)
    return changed.tobytes() + weights[changed].tobytes()
