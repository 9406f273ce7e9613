"""One audit of the detector, from its stored tables to one row of results."""

import pandas as pd
from threadpoolctl import threadpool_limits

from bater.audit.detector.goal import Goal, target_images
from bater.audit.detector.refit import FittingRows, Refit
from bater.audit.detector.search import search
from bater.audit.limits import Limits, deleted_rows, repeated_rows
from bater.core.errors import InputError
from bater.data.store import EVALUATION
from bater.detectors.features import FeatureTables
from bater.detectors.regression import Regression
from bater.settings import AuditSettings, DetectorSettings


def audit_detector(
    tables: FeatureTables, saved: Regression, target: str, detector: DetectorSettings, audit: AuditSettings
) -> pd.DataFrame:
    """Audit the saved detector for one target, and return one row of results, each from a real refit.

    A changed fitting row is listed as SET-SOURCE, once for each change.
    """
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
