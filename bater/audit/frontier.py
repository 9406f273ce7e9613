"""A greedy search for the row weights that lower a `Contrast` most, at each budget in turn."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bater.audit.exact import Contrast, LocalContrast
from bater.audit.limits import Limits
from bater.audit.optimisers import gainful_moves

_MOST_EXCHANGES = 5  # at each budget
_LEAST_GAIN = 1e-12  # as a share of the value; below it, rounding would choose among equal rows


def frontier(objective: Contrast, limits: Limits) -> Iterator[np.ndarray]:
    """Yield the best row weights found for each budget from 0 to `limits.budget`.

    Each budget starts from the weights of the last, makes the best single move, and then tries to exchange
    earlier moves for better ones.
    """
    local = objective.at(np.ones(limits.rows, int))
    yield local.weights
    for budget in range(1, limits.budget + 1):
        within = replace(limits, budget=budget)
        local = _better(local, _after_best_move(objective, within, local))
        for _ in range(_MOST_EXCHANGES):
            before, local = local, _better(local, _after_exchange(objective, within, local))
            if local is before:
                break
        yield local.weights


def _better(old: LocalContrast, new: LocalContrast) -> LocalContrast:
    return new if new.value < old.value - _LEAST_GAIN * abs(old.value) else old


def _after_best_move(objective: Contrast, limits: Limits, local: LocalContrast) -> LocalContrast:
    weights = next(gainful_moves(local.changes(), limits, local.weights), None)
    return local if weights is None else objective.at(weights)


def _after_exchange(objective: Contrast, limits: Limits, local: LocalContrast) -> LocalContrast:
    """Undo the change that now contributes least, and make the best move in its place."""
    changed = np.flatnonzero(local.weights != 1)
    if not len(changed):
        return local
    costs = np.where(local.weights > 1, local.change(-1), local.change(1))
    row, weights = changed[costs[changed].argmin()], local.weights.copy()
    weights[row] -= np.sign(weights[row] - 1)
    return _after_best_move(objective, limits, objective.at(weights))
