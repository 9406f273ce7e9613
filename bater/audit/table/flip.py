"""Searching, at each budget, for the rows that push a coefficient furthest toward the other sign."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bater.audit.confirmation import INTERVAL
from bater.audit.exact import Contrast
from bater.audit.frontier import frontier
from bater.audit.limits import deleted_rows, repeated_rows
from bater.audit.table.cells import quote
from bater.audit.table.question import Problem
from bater.core.errors import InputError
from bater.core.progress import progress_bar

_ROUNDING = 1e-9  # an estimate this small beside its scale has no sign


@dataclass(frozen=True)
class Refit:
    """The coefficient's posterior, fitted anew with these lines of the file deleted and repeated."""

    deleted: list[int]
    repeated: list[int]
    mean: float
    low: float
    high: float
    marginal: Any = field(repr=False)

    @property
    def changes(self) -> int:
        return len(self.deleted) + len(self.repeated)


@dataclass(frozen=True)
class Flips:
    """The best refit found for each budget, from 0 (the table as it is) to the full budget."""

    problem: Problem
    by_budget: list[Refit]

    @property
    def before(self) -> Refit:
        return self.by_budget[0]

    @property
    def after(self) -> Refit:
        return self.by_budget[-1]

    @property
    def sign_flip(self) -> Refit | None:
        """The refit with the fewest changes found whose mean has the opposite sign, if there is one."""
        return next((refit for refit in self.by_budget if self._opposite(refit.mean)), None)

    @property
    def interval_flip(self) -> Refit | None:
        """The refit with the fewest changes found whose whole 95% interval has the opposite sign, if any."""
        return next((x for x in self.by_budget if self._opposite(x.low) and self._opposite(x.high)), None)

    def _opposite(self, value: float) -> bool:
        return value / self.before.mean < -_ROUNDING


def find_flips(problem: Problem) -> Flips:
    """Search for the rows that flip the coefficient's sign, and refit the regression at each budget."""
    before = _refit(problem, np.ones(problem.limits.rows, int))
    if abs(before.mean) <= _ROUNDING * (before.high - before.low):
        raise InputError(f"The coefficient of {quote(str(problem.term))} is zero, so it has no sign to flip.")
    objective = Contrast(problem.posterior, np.sign(before.mean) * problem.direction)
    refits = []
    with progress_bar("audit", problem.limits.budget, "change") as bar:
        for budget, weights in enumerate(frontier(objective, problem.limits)):
            refits.append(_refit(problem, weights))
            bar.update(budget - bar.n)
    return Flips(problem, refits)


def _refit(problem: Problem, weights: np.ndarray) -> Refit:
    marginal, lines = problem.posterior.marginal(weights, problem.direction), problem.cells.lines
    low, high = marginal.ppf(INTERVAL).tolist()
    deleted, repeated = lines[deleted_rows(weights)].tolist(), lines[repeated_rows(weights)].tolist()
    return Refit(deleted, repeated, float(marginal.mean()), low, high, marginal)
