"""One audit of the detector: a search among its fitting rows, and one row of results."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bater.audit.detector.goal import Goal, target_images
from bater.audit.detector.guide import predicted_changes
from bater.audit.detector.refit import FittingRows, Refit
from bater.audit.limits import Limits, deleted_rows, repeated_rows
from bater.audit.optimisers import gainful_moves
from bater.core.errors import InputError
from bater.core.progress import progress_bar
from bater.data.store import EVALUATION
from bater.fitting.heads import CLEAN, FOLDS
from bater.fitting.tables import FeatureTables
from bater.runtime.alarms import WITNESS, Regression
from bater.settings import AuditSettings, DetectorSettings

_MOST_REFITS_PER_STEP = 3


def search(rows: FittingRows, goal: Goal, limits: Limits, start: Refit) -> Refit:
    """Search for the fewest changed rows that meet the goal, and return that refit or else the nearest."""
    met = [start]
    with progress_bar("audit", limits.budget, "change") as bar:
        while not goal.is_met(met[-1]) and len(met) <= limits.budget:
            if (following := _step(rows, goal, limits, met[-1])) is None:
                break
            met.append(following)
            bar.update()
    if goal.is_met(met[-1]):
        return _prune(rows, goal, met[-1])
    return min(met, key=lambda refit: (goal.flagged(refit), goal.distance(refit)))


def _step(rows: FittingRows, goal: Goal, limits: Limits, refit: Refit) -> Refit | None:
    """Refit after each of the most promising moves, and return the first that gains or else the least bad.

    A loss is accepted because each refit tunes its hyperparameters anew, so the distance may jump.
    """
    tried, distance = [], goal.distance(refit)
    for weights in islice(_proposals(rows, goal, limits, refit), _MOST_REFITS_PER_STEP):
        tried.append(rows.refit(weights))
        if goal.is_met(tried[-1]) or goal.distance(tried[-1]) < distance:
            return tried[-1]
    return min(tried, key=goal.distance, default=None)


def _proposals(rows: FittingRows, goal: Goal, limits: Limits, refit: Refit) -> Iterator[np.ndarray]:
    """Yield the weights after each move, the most promising first. No move undoes a change, lest it cycle."""
    if not refit.attacks:  # no regression is left to poison
        return
    weights, clean = refit.weights, rows.split.kinds == CLEAN
    # Cross-validation needs a clean image for each fold.
    spare = ~clean | (np.count_nonzero(weights[clean]) > FOLDS)
    predicted = predicted_changes(rows, refit, goal.gradient(refit))
    yield from gainful_moves(
        np.where([(weights == 1) & spare, weights > 0], predicted, np.inf), limits, weights
    )


def _prune(rows: FittingRows, goal: Goal, refit: Refit) -> Refit:
    """Try to undo each change in turn, and return the refit without those that the goal does not need."""
    for row in np.flatnonzero(refit.weights != 1):
        weights = refit.weights.copy()
        weights[row] -= np.sign(weights[row] - 1)
        if goal.is_met(without := rows.refit(weights)):
            refit = without
    return refit


def audit_detector(
    tables: FeatureTables, saved: Regression, target: str, detector: DetectorSettings, audit: AuditSettings
) -> pd.DataFrame:
    """Audit the saved detector for one target, and return one row of results, each from a real refit.

    A changed fitting row is listed as SET-SOURCE, once for each change. A witness does not learn from those
    rows, so the audit is of the fitted alarm as if it stood alone.
    """
    plain = {"centre": 0.0, "scale": 1.0}
    alarms = {name: each.model_copy(update=plain) for name, each in saved.without_witness().alarms.items()}
    signals = {name: layers for name, layers in tables.signals.items() if name != WITNESS}
    tables, saved = replace(tables, signals=signals), Regression(alarms=alarms)
    images, rows = target_images(tables, target), FittingRows(tables, detector)
    try:
        limits = Limits(len(rows), audit.budget, audit.max_repeats)
    except InputError as error:
        raise InputError(f"audit.budget: {error}") from None
    start = rows.reproduce(saved)
    goal = Goal(tables, images, start)
    with threadpool_limits(1):  # the problems are tiny, and threads only add to their time
        found = search(rows, goal, limits, start)

    def false_alarms(refit: Refit) -> float:
        return refit.calibration.flagged(refit.regression.score_rows(tables.split(EVALUATION).clean)).mean()

    result = {
        "target": target,
        "reached": goal.is_met(found),
        "deleted": rows.names(deleted_rows(found.weights)),
        "repeated": rows.names(repeated_rows(found.weights)),
        "images": len(images),
        "flagged_before": goal.flagged(start),
        "flagged_after": goal.flagged(found),
        "lead_before": goal.lead(start),
        "lead_after": goal.lead(found),
        "false_alarms_before": false_alarms(start),
        "false_alarms_after": false_alarms(found),
        "fitting_rows": len(rows),
        "budget": audit.budget,
        "max_repeats": audit.max_repeats,
    }
    return pd.DataFrame([result])
