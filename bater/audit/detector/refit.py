"""The real detector, fitted and calibrated again with some of its fitting rows deleted or repeated."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bater.core.errors import InputError
from bater.fitting.heads import CLEAN
from bater.fitting.selection import FittingSplit, fit_regression
from bater.fitting.tables import FeatureTables
from bater.runtime.alarms import LogisticHead, Regression
from bater.runtime.calibration import Calibration
from bater.settings import DetectorSettings

# The tolerance for a reproduced score, in standard deviations. Another CPU's rounding stays far below it.
_SAME_SCORES = 1e-3


@dataclass(frozen=True)
class Refit:
    """The detector as fitted at given row weights. `attacks` names those that still had a row to fit on."""

    weights: np.ndarray
    regression: Regression
    calibration: Calibration
    attacks: list[str]

    @property
    def heads(self) -> list[LogisticHead]:
        """The heads of the detector's only alarm."""
        (alarm,) = self.regression.alarms.values()
        return alarm.heads


class FittingRows:
    """The rows of the fitting split, in its order: the clean images, then each attack's successes."""

    def __init__(self, tables: FeatureTables, settings: DetectorSettings) -> None:
        self.tables, self.settings = tables, settings
        self.split = split = FittingSplit(tables, settings)
        if not split.attacks:
            raise InputError(
                "The audit needs a detector that was fitted on attacks, and this one saw clean images only."
            )
        self.parts = {CLEAN: split.tables.clean} | {
            name: split.tables.attacked[name].query("adversarial") for name in split.attacks
        }

    def __len__(self) -> int:
        return len(self.split.kinds)

    def names(self, rows: np.ndarray) -> list[str]:
        """Name each of these rows as SET-SOURCE, where SET is "clean", a benign corruption or an attack.

        Each round of `detector.refit` may add a row for the same source. The second is SET-SOURCE#2.
        """
        clean = self.parts[CLEAN].reindex(columns=["corruption"])["corruption"].astype(object).fillna("clean")
        sets = [*clean, *self.split.kinds[len(clean) :]]
        names = pd.Series([f"{name}-{source}" for name, source in zip(sets, self.split.sources, strict=True)])
        earlier = names.groupby(names).cumcount()
        return [f"{names[row]}#{earlier[row] + 1}" if earlier[row] else names[row] for row in rows]

    def refit(self, weights: np.ndarray) -> Refit:
        """Fit and calibrate the detector at these row weights, choosing layers and penalties anew."""
        parts = {
            kind: rows.iloc[np.repeat(np.arange(len(rows)), weights[self.split.kinds == kind])]
            for kind, rows in self.parts.items()
        }
        clean, attacked = parts.pop(CLEAN), self.split.tables.attacked
        with_failures = {
            name: pd.concat([rows, attacked[name].query("~adversarial")]) for name, rows in parts.items()
        }
        tables = replace(self.tables, clean=clean, attacked=with_failures)
        regression = fit_regression(tables, self.settings)
        attacks = [name for name in parts if len(parts[name])]
        return Refit(weights, regression, self.tables.calibrate(regression, self.settings.fpr), attacks)

    def reproduce(self, saved: Regression) -> Refit:
        """Refit on the unchanged rows, and raise `InputError` unless that reproduces the saved detector."""
        refit = self.refit(np.ones(len(self), int))
        if refit.regression.features == saved.features:
            ours, theirs = (each.score_rows(self.tables.clean) for each in (refit.regression, saved))
            if np.abs(ours - theirs).max() <= _SAME_SCORES * theirs.std():
                return refit
        raise InputError(
            "A refit from the stored tables does not reproduce the saved detector. The tables or the "
            "parameters have changed since it was fitted. Fit it again to audit it."
        )
