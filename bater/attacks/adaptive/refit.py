"""Attacking a detector on the fitting split, to give its next fit examples of an attacker who knows it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bater.attacks.adaptive.attempts import attempts
from bater.attacks.adaptive.methods.selective import Selective
from bater.attacks.adaptive.search import searching_attack
from bater.attacks.rounding import stored_dtype
from bater.data.store import FIT, ImageTable, without_images
from bater.detectors.assembly import Assembly
from bater.detectors.calibration import Calibration
from bater.detectors.deployed import Detector
from bater.detectors.features import FeatureTables
from bater.detectors.fitting import FittingSplit, fit_regression
from bater.settings import AdaptiveSettings, calibration_images_needed

# No attack under attack.extra can have this name, so it is free as a key among theirs.
ATTACK = "selective"


@dataclass(frozen=True)
class Round:
    """`tables` holds the examples of this round and of all before it."""

    tables: FeatureTables
    attacked: int
    fooled: int
    evaded: int


def refit_rounds(tables: FeatureTables, assembly: Assembly, clean: ImageTable) -> Iterator[Round]:
    """For each of `detector.refit.rounds`: fit a detector, attack it, and add the mistakes to the tables.

    A mistake that was flagged is kept too, since on a hardened network very few evade.
    """
    settings = assembly.settings
    refit = settings.detector.refit
    attacker = AdaptiveSettings(steps=refit.steps, restarts=refit.restarts)
    chosen, found = clean.first(FIT, refit.images), []
    for number in range(refit.rounds):
        detector = _interim_detector(tables, assembly)
        attack = searching_attack(f"refit {number + 1}", Selective, attacker, detector, clean)
        batches = []
        for rows in attempts(attack, settings.attack, detector, clean, chosen, settings.seed):
            features = assembly.features(clean.pixels(rows, stored_dtype(settings.attack.round_to_8_bits)))
            batches.append(without_images(rows).to_pandas().join(features))
        attacked = pd.concat(batches, ignore_index=True)
        fooled = attacked[attacked["source_correct"] & (attacked["predicted"] != attacked["label"])]
        found.append(fooled.assign(adversarial=True))
        tables = replace(tables, attacked={**tables.attacked, ATTACK: pd.concat(found, ignore_index=True)})
        yield Round(tables, len(attacked), len(fooled), int(fooled["evaded"].sum()))


def _interim_detector(tables: FeatureTables, assembly: Assembly) -> Detector:
    """A detector fitted on `tables`. Its threshold is from the fitting split, so calibration stays unseen."""
    settings = assembly.settings.detector
    split = FittingSplit(tables, settings)
    regression = fit_regression(split)
    scores = regression.score_rows(split.tables.clean)
    enough = np.repeat(scores, -(-calibration_images_needed(settings.fpr) // len(scores)))
    return assembly.detector(regression, split.layers_of(regression), Calibration(enough, settings.fpr))
