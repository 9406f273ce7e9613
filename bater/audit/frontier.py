"""The best weights found at every budget in turn, for an objective that needs no draws."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bater.audit.exact import Contrast, LocalContrast
from bater.audit.limits import Limits
from bater.audit.optimisers import gainful_moves

_MOST_EXCHANGES = 5  # at each budget
_LEAST_GAIN = 1e-12  # as a share of the value; below it, rounding would choose among equal rows


def frontier(objective: Contrast, limits: Limits) -> Iterator[np.ndarray]:
    """Yield weights for the budgets 0, 1, ... Each adds the best move to the last, then tries exchanges."""
    local = objective.at(np.ones(limits.rows, int))
    yield local.weights
    for budget in range(1, limits.budget + 1):
        within = replace(limits, budget=budget)
        local = _better(local, _moved(objective, within, local))
        for _ in range(_MOST_EXCHANGES):
            before, local = local, _better(local, _exchanged(objective, within, local))
            if local is before:
                break
        yield local.weights


def _better(old: LocalContrast, new: LocalContrast) -> LocalContrast:
    return new if new.value < old.value - _LEAST_GAIN * abs(old.value) else old


def _moved(objective: Contrast, limits: Limits, local: LocalContrast) -> LocalContrast:
    weights = next(gainful_moves(local.changes(), limits, local.weights), None)
    return local if weights is None else objective.at(weights)


def _exchanged(objective: Contrast, limits: Limits, local: LocalContrast) -> LocalContrast:
    """Undo the change that now contributes least, and make the best move in its place."""
    changed = np.flatnonzero(local.weights != 1)
    if not len(changed):
        return local
    costs = np.where(local.weights > 1, local.change(-1), local.change(1))
    row, weights = changed[costs[changed].argmin()], local.weights.copy()
    weights[row] -= np.sign(weights[row] - 1)
    return _moved(objective, limits, objective.at(weights))
