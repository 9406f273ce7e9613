"""The optimisers, which search for row weights within the limits. None is sure to find the best ones.

`OneStep` and `ISCD` move integer weights. The others descend on real weights, and then round them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from bater.audit.limits import Limits
from bater.audit.local import STEPS, LinearApproximation, Objective, QuadraticApproximation
from bater.core.errors import InputError
from bater.core.seeds import step_seed

# One update: (the objective at the current weights, those weights, the step number from 1) -> new weights.
Step = Callable[[QuadraticApproximation, np.ndarray, int], np.ndarray]

_TINY = np.finfo(float).tiny
_ADAM_DECAYS = (0.9, 0.999)
_INNER_STEPS, _POWER_STEPS = 40, 15  # for each Newton step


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
        """Return the objective's value, and the predicted change in it for each move, 2 x rows.

        It is a function of its own so that one fit's draws are freed before the next are made.
        """
        local = objective.at(weights, seed)
        model = local if self.order == 2 else LinearApproximation(local.value, local.gradient)
        return local.value, model.changes()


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
        """Find the quadratic model's minimum within the limits, by accelerated projected gradient descent."""
        # The floor keeps the step finite where the model is flat.
        stiffness = max(_largest_curvature(local, limits), 1e-3 * np.abs(local.gradient).max(), _TINY)
        point = ahead = weights
        for number in range(_INNER_STEPS):
            slope = local.gradient + local.hessian_times(ahead - weights)
            point, last = limits.project(ahead - slope / stiffness), point
            ahead = point + number / (number + 3) * (point - last)
        return point


def _largest_curvature(local: QuadraticApproximation, limits: Limits) -> float:
    """Estimate the Hessian's largest absolute eigenvalue by power iteration, plus 10% as that falls short."""
    vector, size = np.random.default_rng(0).standard_normal(limits.rows) * limits.free, 0.0
    for _ in range(_POWER_STEPS):
        vector = local.hessian_times(vector / max(float(np.linalg.norm(vector)), _TINY)) * limits.free
        size = float(np.linalg.norm(vector))
    return 1.1 * size
