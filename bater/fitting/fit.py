"""Fitting and calibrating a detector on feature tables: the one way for stages, studies and `bater.fit`."""

import numpy as np

from bater.core.errors import InputError, listing
from bater.data.store import CALIBRATION, FIT, READINGS, ImageTable, stored_readings
from bater.detectors.detector import Detector
from bater.fitting.added_rows import refit_rounds, with_corrupted_negatives, with_jsma
from bater.fitting.assembly import Assembly
from bater.fitting.heads import FEW_POSITIVES
from bater.fitting.selection import fit_regression, fitted_attacks, fitted_corruptions
from bater.fitting.tables import FeatureTables
from bater.runtime.calibration import Calibration
from bater.runtime.scaling import SCALING
from bater.signals.recipes import alarm_recipes


def fit_detector(
    stored: FeatureTables, assembly: Assembly, clean: ImageTable
) -> tuple[Detector, FeatureTables]:
    """Fit and calibrate the detector. Also return the tables with the rows that the fit added."""
    settings = assembly.settings.detector
    _check_successes(stored, fitted_attacks(stored.attacked, settings), assembly)
    tables = with_fitting_rows(stored, assembly, clean)
    regression = fit_regression(tables, settings, assembly.task)
    regression = regression.model_copy(update={"scaling": SCALING in clean.columns})
    calibration = tables.calibrate(regression, settings.fpr)
    detector = assembly.detector(tables, regression, calibration)
    if READINGS in clean.columns:  # a scan takes the highest score of a file's readings
        scores = np.concatenate([detector.scan(batch).score for batch in stored_readings(clean, CALIBRATION)])
        detector.calibration = Calibration(scores, calibration.fpr, calibration.features)
    return detector, tables


def with_fitting_rows(stored: FeatureTables, assembly: Assembly, clean: ImageTable) -> FeatureTables:
    """Add the corrupted negatives, the sparse attack and the refitting rounds that the settings ask for."""
    settings, seed = assembly.settings.detector, assembly.settings.seed
    tables = with_corrupted_negatives(stored, assembly, clean, fitted_corruptions(settings), seed)
    recipes = alarm_recipes(settings).values()
    if fitted_attacks(stored.attacked, settings) and any(recipe.fits_on_jsma for recipe in recipes):
        tables = with_jsma(tables, assembly, clean, seed)
    for done in refit_rounds(tables, assembly, clean):
        print(
            f"refit: {done.fooled} of {done.attacked} images were fooled, and {done.evaded} of those evaded"
        )
        tables = done.tables
    return tables


def _check_successes(tables: FeatureTables, attacks: list[str], assembly: Assembly) -> None:
    """Raise an InputError if none of these attacks succeeded on the fitting split, and warn if few did."""
    split = tables.split(FIT)
    successes = {name: split.attacked[name]["adversarial"].sum() for name in attacks}
    if attacks and not any(successes.values()):
        wrong = assembly.model.task.fooled(split.clean["predicted"], split.clean["label"])
        raise InputError(
            f"None of {listing(attacks)} fooled the network on the fitting split, where it classifies "
            f"{(~wrong).sum()} of {len(wrong)} images correctly. So there is nothing to fit a detector on. "
            "Raise attack.eps or attack.cw.steps, or attack more images. To fit on clean images alone, set "
            "detector.rules to clean_only."
        )
    if few := [name for name, count in successes.items() if count < FEW_POSITIVES]:
        print(f"warning: under {FEW_POSITIVES} successes of {', '.join(few)} to fit on. Attack more images.")
