"""Fit one detector on all the attacks, calibrate it on clean images, and save it with all that it needs."""

from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.fitting.assembly import Assembly
from bater.fitting.fit import fit_detector
from bater.fitting.plan import Plan
from bater.fitting.samples import SampleTable
from bater.fitting.selection import fitted_attacks, layer_ranking
from bater.fitting.tables import FeatureTables
from bater.models.tensors import read_tensors
from bater.settings import Settings
from stages import paths
from stages.network import trained_models
from stages.runner import run


def fit(settings: Settings) -> None:
    attacks = fitted_attacks(settings.attack.names, settings.detector)
    stored = FeatureTables.read(paths.distances("clean"), {name: paths.distances(name) for name in attacks})
    plan, projections = Plan.read(paths.PLAN), read_tensors(paths.PROJECTIONS)
    assembly = Assembly(trained_models(settings), plan, SampleTable(paths.REFERENCES), projections, settings)
    detector, tables = fit_detector(stored, assembly, ImageTable(paths.images("clean")))
    detector.save(paths.DETECTOR)
    write_frame(paths.ADDED_ROWS, tables.rows_beyond(stored))
    write_frame(paths.LAYERS, layer_ranking(tables, settings.detector, detector.description.regression))
    print(f"layers: {', '.join(detector.description.layers) or 'none'}")
    print(f"Saved the detector in {paths.DETECTOR}.")


if __name__ == "__main__":
    run(fit)
