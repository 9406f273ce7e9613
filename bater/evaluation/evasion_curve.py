"""Evasion against the false-alarm rate, from one more attack at the strictest rate.

An attack stops as soon as it is under the threshold, so the run's own results say little of stricter ones.
This attack goes on to the strictest, and each image's least suspect mistake then decides every rate.
"""

from copy import copy

import numpy as np
import pandas as pd

from bater.attacks.adaptive.attack import as_attacked
from bater.attacks.adaptive.attempts import attempts
from bater.attacks.adaptive.autoattack import autoattack_part
from bater.attacks.adaptive.methods import attack_named
from bater.attacks.adaptive.multi_targeted import multi_targeted_attack
from bater.attacks.adaptive.search import searching_attack
from bater.attacks.ball import usable_budget
from bater.data.store import ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.evaluation.evasion import within_budget
from bater.evaluation.metrics import fooled_rows
from bater.runtime.alarms import WITNESS
from bater.runtime.calibration import Calibration
from bater.runtime.rates import rate
from bater.settings import Settings

_POINTS = 21
_COLUMNS = ["source", "label", "predicted", "p_value"]


def evasion_by_fpr(
    detector: DefendedClassifier,
    clean: ImageTable,
    earlier: pd.DataFrame,
    scores: pd.DataFrame,
    settings: Settings,
    strictest: float,
) -> pd.DataFrame:
    """Compute the evasion rate at false-alarm rates from 0 to `strictest`, and at the detector's own.

    `earlier` holds the run's adaptive attempts, and `scores` its other attacks. Only images that one of them
    got misclassified are attacked again: the alarm has no part in what kept the others safe.
    """
    shared, adaptive, sources = settings.attack, settings.adaptive, earlier["source"].unique()
    others = within_budget(scores, usable_budget(shared.eps, shared.round_to_8_bits))
    tried = pd.concat([earlier[_COLUMNS], others[others["source"].isin(sources)][_COLUMNS]])
    strict = copy(detector)
    strict.calibration = Calibration(detector.calibration.scores, strictest)
    attacks = [
        searching_attack(each, attack_named(each), adaptive, strict, clean, True) for each in adaptive.attacks
    ]
    attacks += [multi_targeted_attack(adaptive, strict, clean)] if adaptive.attacks_survivors else []
    attacks += [autoattack_part(name, adaptive, as_attacked(strict, clean)) for name in adaptive.outside]
    for attack in attacks:
        best = _best_p_values(tried)
        if WITNESS in detector.alarms:  # its attack leaves an image clean where the witness holds
            best = best.reindex(sources, fill_value=0)
        waiting = np.isin(clean.column("source"), best.index[best <= strictest])
        batches = attempts(attack, shared, strict, clean, waiting, settings.seed)
        tried = pd.concat([tried, *(rows.select(_COLUMNS).to_pandas() for rows in batches)])
    best = _best_p_values(tried)
    rates = np.union1d(np.linspace(0, strictest, _POINTS).round(6), min(detector.calibration.fpr, strictest))
    return pd.DataFrame(
        {"fpr": fpr, **rate("evasion", int((best > fpr + 1e-12).sum()), len(sources)), "n": len(sources)}
        for fpr in rates
    )


def _best_p_values(tried: pd.DataFrame) -> pd.Series:
    """Return for each source image the highest p-value among its misclassified attempts, if it has any."""
    return tried[fooled_rows(tried)].groupby("source")["p_value"].max()
