"""The rows that a detector is fitted on, beyond the clean and attacked images that a run has stored."""

from bater.attacks.adaptive.refit import refit_rounds
from bater.attacks.jsma import with_jsma
from bater.core.errors import InputError, listing
from bater.data.store import FIT, ImageTable
from bater.detectors.assembly import Assembly
from bater.detectors.features import FeatureTables
from bater.detectors.fitting import fitted_attacks, fitted_corruptions
from bater.detectors.methods import method_named
from bater.evaluation.negatives import with_corrupted_negatives


def with_fitting_rows(stored: FeatureTables, assembly: Assembly, clean: ImageTable) -> FeatureTables:
    """Add the corrupted negatives, the sparse attack and the refitting rounds that the settings ask for."""
    detector, seed = assembly.settings.detector, assembly.settings.seed
    tables = with_corrupted_negatives(stored, assembly, clean, fitted_corruptions(detector), seed)
    if fitted_attacks(stored.attacked, detector) and method_named(detector.name).fits_on_jsma:
        tables = with_jsma(tables, assembly, clean, seed)
    for done in refit_rounds(tables, assembly, clean):
        print(
            f"refit: {done.fooled} of {done.attacked} images were fooled, and {done.evaded} of those evaded"
        )
        tables = done.tables
    return tables


def require_successes(tables: FeatureTables) -> None:
    """Raise an InputError if there are attacks to fit on, and none of them succeeded on the fitting split."""
    split = tables.split(FIT)
    if split.attacked and not any(rows["adversarial"].any() for rows in split.attacked.values()):
        correct = (split.clean["predicted"] == split.clean["label"]).sum()
        raise InputError(
            f"None of {listing(split.attacked)} fooled the network on the fitting split, where it classifies "
            f"{correct} of {len(split.clean)} images correctly. So there is nothing to fit a detector on. "
            "Raise attack.eps or attack.cw.steps, or attack more images. To fit on clean images alone, set "
            "detector.rules to clean_only."
        )
