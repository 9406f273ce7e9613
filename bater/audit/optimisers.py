"""Searches that move whole weights within the limits. None is sure to find the best."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from bater.audit.limits import Limits
from bater.audit.local import Curved, Objective, Slope
from bater.errors import InputError
from bater.seeds import step_seed

_STEPS = (-1, 1)


class Optimiser(Protocol):
    def __call__(self, objective: Objective[Curved], limits: Limits, seed: int = 0) -> np.ndarray: ...


class OneStep:
    """One gradient. The rows with the steepest usable slopes each move by one."""

    def __call__(self, objective: Objective[Slope], limits: Limits, seed: int = 0) -> np.ndarray:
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

    It stops when no move promises a gain, when it would return to earlier weights, or `extra_steps` after
    the budget could have been spent. Of the weights that it met, it returns those of the lowest value.
    """

    order: Literal[1, 2] = 2
    extra_steps: int = 10

    def __post_init__(self) -> None:
        if self.order not in (1, 2) or self.extra_steps < 0:
            raise InputError("ISCD takes an order of 1 or 2, and no negative number of extra steps.")

    def __call__(
        self, objective: Objective[Slope], limits: Limits, seed: int = 0, start: np.ndarray | None = None
    ) -> np.ndarray:
        weights = np.ones(limits.rows, int) if start is None else np.asarray(start).astype(int)
        if start is not None and not (np.array_equal(weights, start) and limits.allow(weights)):
            raise InputError("The starting weights must be whole, and within the limits.")
        best, lowest, met = weights, np.inf, set()
        for number in range(limits.budget + self.extra_steps + 1):
            met.add(_key(weights))
            value, moved = self._step(objective, limits, weights, step_seed(seed, f"audit/iscd/{number}"))
            if value is None or value < lowest:
                best, lowest = weights, np.inf if value is None else value
            if moved is None or _key(moved) in met:
                break
            weights = moved
        return best

    def _step(
        self, objective: Objective[Slope], limits: Limits, weights: np.ndarray, seed: int
    ) -> tuple[float | None, np.ndarray | None]:
        """A function of its own, so that one fit's draws are freed before the next are made."""
        local = objective.at(weights, seed)
        local = local if self.order == 2 else Slope(local.value, local.gradient)
        return local.value, best_move(local, limits, weights)


def best_move(local: Slope, limits: Limits, weights: np.ndarray) -> np.ndarray | None:
    """The weights after the allowed move that promises most, if any promises a gain."""
    promised = np.array([np.where(limits.can_move(weights, by), local.change(by), np.inf) for by in _STEPS])
    which, row = np.unravel_index(promised.argmin(), promised.shape)
    if not promised[which, row] < 0:
        return None
    moved = weights.copy()
    moved[row] += _STEPS[which]
    return moved


def _key(weights: np.ndarray) -> bytes:
    changed = np.flatnonzero(weights != 1)
    return changed.tobytes() + weights[changed].tobytes()
