"""The real detector, fitted and calibrated again with some of its fitting rows deleted or repeated."""

from dataclasses import dataclass, replace

import numpy as np

from bater.core.errors import InputError
from bater.detectors.calibration import Calibration
from bater.detectors.features import FeatureTables
from bater.detectors.fitting import FittingSplit, fit_regression
from bater.detectors.heads import CLEAN
from bater.detectors.regression import Regression
from bater.settings import DetectorSettings

# As a share of the scores' spread. Another CPU's rounding stays far below it.
_SAME_SCORES = 1e-3


@dataclass(frozen=True)
class Refit:
    """`attacks` are those that still had a row to fit on."""

    weights: np.ndarray
    regression: Regression
    calibration: Calibration
    attacks: list[str]


class FittingRows:
    """The rows are those of `side`, in its order: the clean images, then each attack's successes."""

    def __init__(self, tables: FeatureTables, settings: DetectorSettings) -> None:
        self.tables, self.settings = tables, settings
        self.side = side = FittingSplit(tables, settings)
        if not side.attacks:
            raise InputError(
                "The audit needs a detector that was fitted on attacks, and this one saw clean images only."
            )
        self.parts = {CLEAN: side.tables.clean} | {
            name: side.tables.attacked[name].query("adversarial") for name in side.attacks
        }

    def __len__(self) -> int:
        return len(self.side.kinds)

    def names(self, rows: np.ndarray) -> list[str]:
        return [f"{self.side.kinds[row] or 'clean'}-{self.side.sources[row]}" for row in rows]

    def refit(self, weights: np.ndarray) -> Refit:
        """By the calls of the fit stage, so the layers, the penalties and the threshold are chosen anew."""
        parts = {
            kind: rows.iloc[np.repeat(np.arange(len(rows)), weights[self.side.kinds == kind])]
            for kind, rows in self.parts.items()
        }
        side = FittingSplit(replace(self.tables, clean=parts.pop(CLEAN), attacked=parts), self.settings)
        regression = fit_regression(side)
        return Refit(weights, regression, self.tables.calibrate(regression, self.settings.fpr), side.attacks)

    def reproduce(self, saved: Regression) -> Refit:
        """The refit with nothing changed, once it is known to be the saved detector."""
        refit = self.refit(np.ones(len(self), int))
        if refit.regression.features == saved.features and len(refit.regression.rules) == len(saved.rules):
            ours, theirs = (each.score_rows(self.tables.clean) for each in (refit.regression, saved))
            if np.abs(ours - theirs).max() <= _SAME_SCORES * theirs.std():
                return refit
        cause = (
            "It was also fitted on images that are not stored. Set detector.refit.rounds to 0"
            if self.settings.refit.rounds
            else "The tables or the parameters have changed since it was fitted. Fit it again"
        )
        raise InputError(
            f"A refit from the stored tables does not reproduce the saved detector. {cause} to audit it."
        )
