"""Fit and evaluate another detector on the same network and images: on all the attacks, and on each alone."""

import pandas as pd

from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.settings import Settings
from bater.studies.trials import ALL_ATTACKS, best_heads, measure, trial_metrics, with_detector
from bater.workflow import paths
from stages.network import trained_network
from stages.runner import run


def compare(settings: Settings, name: str) -> None:
    attacks = settings.attack.names
    images = {each: ImageTable(paths.images(each)) for each in ["clean", *attacks]}
    settings = with_detector(settings, name)
    tables = measure(trained_network(settings), ImageTable(paths.images("train")), images, settings)
    settings = settings.model_copy(update={"detector": best_heads(tables, settings.detector)})
    rows = pd.concat(trial_metrics(tables, settings, fitted_on) for fitted_on in [ALL_ATTACKS, *attacks])
    write_frame(paths.experiment("detectors", name), rows)


if __name__ == "__main__":
    run(compare)
