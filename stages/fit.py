"""Fit one detector on all the attacks, calibrate it on clean images, and save it with all that it needs."""

from bater.attacks.adaptive.refit import refit_rounds
from bater.attacks.jsma import with_jsma
from bater.core.tables import write_frame
from bater.core.tensors import read_tensors
from bater.data.store import ImageTable
from bater.detectors.assembly import Assembly
from bater.detectors.features import FeatureTables
from bater.detectors.fitting import (
    FittingSplit,
    fit_regression,
    fitted_attacks,
    fitted_corruptions,
    layer_ranking,
)
from bater.detectors.heads import FEW_POSITIVES
from bater.detectors.methods import method_named
from bater.evaluation.negatives import with_corrupted_negatives
from bater.features.store import SampleTable
from bater.networks.ensemble import Ensemble
from bater.settings import Settings
from stages import paths
from stages.network import trained_network
from stages.runner import run


def fit(settings: Settings) -> None:
    attacks = fitted_attacks(settings.attack.names, settings.detector)
    stored = FeatureTables.read(paths.distances("clean"), {name: paths.distances(name) for name in attacks})
    ensemble = Ensemble.draw(trained_network(settings), settings.sample.passes, settings.seed)
    assembly = Assembly(ensemble, SampleTable(paths.REFERENCES), read_tensors(paths.PROJECTIONS), settings)
    clean = ImageTable(paths.images("clean"))
    kinds = fitted_corruptions(settings.detector)
    tables = with_corrupted_negatives(stored, assembly, clean, kinds, settings.seed)
    if attacks and method_named(settings.detector.name).fits_on_jsma:
        tables = with_jsma(tables, assembly, clean, settings.seed)
    for done in refit_rounds(tables, assembly, clean):
        print(
            f"refit: {done.fooled} of {done.attacked} images were fooled, and {done.evaded} of those evaded"
        )
        tables = done.tables
    write_frame(paths.ADDED_ROWS, tables.rows_beyond(stored))

    split = FittingSplit(tables, settings.detector)
    if attacks and not split.attacks:
        print("warning: no attack succeeded on the fitting split, so the detector is fitted on clean images.")
    if few := [name for name in attacks if 0 < (split.kinds == name).sum() < FEW_POSITIVES]:
        print(f"warning: under {FEW_POSITIVES} successes of {', '.join(few)} to fit on. Attack more images.")
    regression = fit_regression(split)
    layers = split.layers_of(regression)
    print(f"layers: {', '.join(layers) or 'none'}")
    calibration = tables.calibrate(regression, settings.detector.fpr)
    assembly.detector(regression, layers, calibration).save(paths.DETECTOR)
    write_frame(paths.LAYERS, layer_ranking(split, regression))
    print(f"Saved the detector in {paths.DETECTOR}.")


if __name__ == "__main__":
    run(fit)
