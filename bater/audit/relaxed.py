"""Relax and round: descend on real weights within the limits, then round them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bater.audit.limits import Limits
from bater.audit.local import Objective, QuadraticApproximation
from bater.core.errors import InputError
from bater.core.seeds import step_seed

# From the objective at some weights, those weights and the step's number, counted from 1, to new weights.
Step = Callable[[QuadraticApproximation, np.ndarray, int], np.ndarray]

_TINY = np.finfo(float).tiny
_ADAM_DECAYS = (0.9, 0.999)
_INNER_STEPS, _POWER_STEPS = 40, 15  # for each Newton step


class RelaxAndRound(ABC):
    steps: int

    def __post_init__(self) -> None:
        if not all(value > 0 for value in vars(self).values()) or getattr(self, "damping", 1) > 1:
            raise InputError(f"The settings of {self} must be positive, and a damping at most 1.")

    @abstractmethod
    def stepper(self, limits: Limits) -> Step: ...

    def relaxed(
        self, objective: Objective[QuadraticApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray:
        weights, step = np.ones(limits.rows), self.stepper(limits)
        for number in range(1, self.steps + 1):
            weights = step(objective.at(weights, step_seed(seed, f"audit/relaxed/{number}")), weights, number)
        return weights

    def __call__(
        self, objective: Objective[QuadraticApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray:
        return limits.round(self.relaxed(objective, limits, seed))


@dataclass(frozen=True)
class SGD(RelaxAndRound):
    """Step t has the size rate / t, in units of the steepest slope so far, so that units drop out."""

    rate: float = 10.0
    steps: int = 50

    def stepper(self, limits: Limits) -> Step:
        steepest = _TINY

        def step(local: QuadraticApproximation, weights: np.ndarray, number: int) -> np.ndarray:
            nonlocal steepest
            gradient = local.gradient * limits.free
            steepest = max(steepest, np.abs(gradient).max())
            return limits.project(weights - self.rate / number * (gradient / steepest))

        return step


@dataclass(frozen=True)
class Adam(RelaxAndRound):
    """The rate falls linearly, and the projection is in Adam's own metric.

    Adam moves all rows about equally far, so a plain projection would spread the budget over them all.
    """

    rate: float = 1.0
    steps: int = 50

    def stepper(self, limits: Limits) -> Step:
        moments, decays = np.zeros((2, limits.rows)), np.array(_ADAM_DECAYS)[:, None]

        def step(local: QuadraticApproximation, weights: np.ndarray, number: int) -> np.ndarray:
            moments[:] = decays * moments + (1 - decays) * [local.gradient, local.gradient**2]
            mean, square = moments / (1 - decays**number)
            scale = np.sqrt(square) + 1e-8 * np.sqrt(square.max()) + _TINY
            rate = self.rate * (1 - (number - 1) / self.steps)
            return limits.project(weights - rate * (mean / scale), scale)

        return step


@dataclass(frozen=True)
class Newton(RelaxAndRound):
    """Each step goes the share `damping` of the way to the quadratic model's minimum within the limits."""

    damping: float = 0.5
    steps: int = 12

    def stepper(self, limits: Limits) -> Step:
        def step(local: QuadraticApproximation, weights: np.ndarray, number: int) -> np.ndarray:
            goal = self._model_minimum(local, weights, limits)
            return limits.project(weights + self.damping * (goal - weights))

        return step

    def _model_minimum(
        self, local: QuadraticApproximation, weights: np.ndarray, limits: Limits
    ) -> np.ndarray:
        """By accelerated projected gradients, which need only products with the Hessian."""
        # The floor keeps the step finite where the model is flat.
        stiffness = max(_largest_curvature(local, limits), 1e-3 * np.abs(local.gradient).max(), _TINY)
        point = ahead = weights
        for number in range(_INNER_STEPS):
            slope = local.gradient + local.hessian_times(ahead - weights)
            point, last = limits.project(ahead - slope / stiffness), point
            ahead = point + number / (number + 3) * (point - last)
        return point


def _largest_curvature(local: QuadraticApproximation, limits: Limits) -> float:
    """By power iteration, which falls short. Hence the margin."""
    vector, size = np.random.default_rng(0).standard_normal(limits.rows) * limits.free, 0.0
    for _ in range(_POWER_STEPS):
        vector = local.hessian_times(vector / max(float(np.linalg.norm(vector)), _TINY)) * limits.free
        size = float(np.linalg.norm(vector))
    return 1.1 * size
