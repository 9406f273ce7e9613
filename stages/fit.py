"""Fit one detector on all the attacks, calibrate it on clean images, and save it with all that it needs."""

from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.fitting.fit import fit_detector
from bater.fitting.selection import layer_ranking
from bater.settings import Settings
from bater.workflow import paths
from stages.assembly import stored_assembly, stored_features
from stages.runner import run


def fit(settings: Settings) -> None:
    stored = stored_features(settings)
    detector, tables = fit_detector(stored, stored_assembly(settings), ImageTable(paths.images("clean")))
    detector.save(paths.DETECTOR)
    write_frame(paths.ADDED_ROWS, tables.rows_beyond(stored))
    write_frame(paths.LAYERS, layer_ranking(tables, settings.detector, detector.description.regression))
    print(f"layers: {', '.join(detector.description.layers) or 'none'}")
    print(f"Saved the detector in {paths.DETECTOR}.")


if __name__ == "__main__":
    run(fit)
