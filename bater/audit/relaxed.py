"""Relax and round: descend on real weights within the limits, then round them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bater.audit.limits import Limits
from bater.audit.local import Objective, QuadraticApproximation
from bater.core.errors import InputError
from bater.core.seeds import step_seed

# One update: (the objective at the current weights, those weights, the step number from 1) -> new weights.
Step = Callable[[QuadraticApproximation, np.ndarray, int], np.ndarray]

_TINY = np.finfo(float).tiny
_ADAM_DECAYS = (0.9, 0.999)
_INNER_STEPS, _POWER_STEPS = 40, 15  # for each Newton step


class RelaxAndRound(ABC):
    """The base of the optimisers that take `steps` projected steps on real weights, and then round them."""

    steps: int

    def __post_init__(self) -> None:
        if not all(value > 0 for value in vars(self).values()) or getattr(self, "damping", 1) > 1:
            raise InputError(f"The settings of {self} must be positive, and a damping at most 1.")

    @abstractmethod
    def stepper(self, limits: Limits) -> Step:
        """Build the update function for one search. It holds that search's state, such as momentum.

        Args:
            limits: The weights that may be chosen.

        Returns:
            A function that takes the result of `objective.at`, the current weights and the step's number,
            counted from 1, and returns the next weights.
        """

    def relaxed(
        self, objective: Objective[QuadraticApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray:
        """Run the descent from weights of 1, and return the last weights without rounding them.

        Args:
            objective: What to minimise, such as `Moments` or `ExactKL`.
            limits: The weights that may be chosen.
            seed: The seed from which each step's own seed is derived.

        Returns:
            Real weights within the limits, of shape (rows,).
        """
        weights, step = np.ones(limits.rows), self.stepper(limits)
        for number in range(1, self.steps + 1):
            weights = step(objective.at(weights, step_seed(seed, f"audit/relaxed/{number}")), weights, number)
        return weights

    def __call__(
        self, objective: Objective[QuadraticApproximation], limits: Limits, seed: int = 0
    ) -> np.ndarray:
        """Search for real weights that lower the objective, and round them with `Limits.round`.

        Args:
            objective: What to minimise, such as `Moments` or `ExactKL`.
            limits: The weights that may be chosen.
            seed: The seed from which each step's own seed is derived.

        Returns:
            Integer weights within the limits, of shape (rows,).
        """
        return limits.round(self.relaxed(objective, limits, seed))


@dataclass(frozen=True)
class SGD(RelaxAndRound):
    """The optimiser that runs projected stochastic gradient descent on real weights, and then rounds them.

    Attributes:
        rate: The learning rate, which is `rate / t` at step t. Each gradient is divided by the largest
            absolute entry seen so far, so the objective's units do not matter.
        steps: The number of steps, each of which refits the model.

    Raises:
        InputError: `rate` or `steps` is not positive.
    """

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
    """The optimiser that runs projected Adam on real weights, and then rounds them.

    The projection is in Adam's own metric. Adam moves all rows about equally far, so a Euclidean projection
    would spread the budget over them all.

    Attributes:
        rate: The first learning rate. It falls linearly to `rate / steps`.
        steps: The number of steps, each of which refits the model.

    Raises:
        InputError: `rate` or `steps` is not positive.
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
    """The optimiser that takes damped Newton steps on real weights, and then rounds them.

    Each step minimises the objective's quadratic model within the limits, by Hessian-vector products.

    Attributes:
        damping: The share of the way to that minimum that a step goes, in (0, 1].
        steps: The number of steps, each of which refits the model.

    Raises:
        InputError: `damping` is outside (0, 1], or `steps` is not positive.
    """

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
        """The quadratic model's minimum within the limits, by accelerated projected gradient descent."""
        # The floor keeps the step finite where the model is flat.
        stiffness = max(_largest_curvature(local, limits), 1e-3 * np.abs(local.gradient).max(), _TINY)
        point = ahead = weights
        for number in range(_INNER_STEPS):
            slope = local.gradient + local.hessian_times(ahead - weights)
            point, last = limits.project(ahead - slope / stiffness), point
            ahead = point + number / (number + 3) * (point - last)
        return point


def _largest_curvature(local: QuadraticApproximation, limits: Limits) -> float:
    """The Hessian's largest absolute eigenvalue by power iteration, plus 10% since that underestimates it."""
    vector, size = np.random.default_rng(0).standard_normal(limits.rows) * limits.free, 0.0
    for _ in range(_POWER_STEPS):
        vector = local.hessian_times(vector / max(float(np.linalg.norm(vector)), _TINY)) * limits.free
        size = float(np.linalg.norm(vector))
    return 1.1 * size
