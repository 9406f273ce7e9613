"""Fit one detector on all the attacks, calibrate it on clean images, and save it with all that it needs."""

import numpy as np

from bater.core.tables import write_frame
from bater.core.tensors import read_tensors
from bater.data.readings import stored_readings
from bater.data.store import CALIBRATION, READINGS, ImageTable
from bater.detectors.assembly import Assembly
from bater.detectors.calibration import Calibration
from bater.detectors.features import FeatureTables
from bater.detectors.fitting import FittingSplit, fit_regression, fitted_attacks, layer_ranking
from bater.detectors.heads import FEW_POSITIVES
from bater.evaluation.fitting_rows import require_successes, with_fitting_rows
from bater.features.store import SampleTable
from bater.networks.ensemble import Ensemble
from bater.settings import Settings
from stages import paths
from stages.network import trained_network
from stages.runner import run


def fit(settings: Settings) -> None:
    attacks = fitted_attacks(settings.attack.names, settings.detector)
    stored = FeatureTables.read(paths.distances("clean"), {name: paths.distances(name) for name in attacks})
    require_successes(stored)
    ensemble = Ensemble.draw(trained_network(settings), settings.sample.passes, settings.seed)
    assembly = Assembly(ensemble, SampleTable(paths.REFERENCES), read_tensors(paths.PROJECTIONS), settings)
    tables = with_fitting_rows(stored, assembly, clean := ImageTable(paths.images("clean")))
    write_frame(paths.ADDED_ROWS, tables.rows_beyond(stored))

    split = FittingSplit(tables, settings.detector)
    if few := [name for name in attacks if 0 < (split.kinds == name).sum() < FEW_POSITIVES]:
        print(f"warning: under {FEW_POSITIVES} successes of {', '.join(few)} to fit on. Attack more images.")
    regression = fit_regression(split)
    layers = split.layers_of(regression)
    print(f"layers: {', '.join(layers) or 'none'}")
    calibration = tables.calibrate(regression, settings.detector.fpr)
    detector = assembly.detector(regression, layers, calibration)
    if READINGS in clean.columns:  # a scan takes the highest score of a file's readings
        scores = np.concatenate([detector.scan(batch).score for batch in stored_readings(clean, CALIBRATION)])
        detector.calibration = Calibration(scores, calibration.fpr, calibration.features)
    detector.save(paths.DETECTOR)
    write_frame(paths.LAYERS, layer_ranking(split, regression))
    print(f"Saved the detector in {paths.DETECTOR}.")


if __name__ == "__main__":
    run(fit)
