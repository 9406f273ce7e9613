"""Evaluate BATer against PGD on the network and on its deterministic baseline, class by class."""

import pandas as pd

from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.settings import Settings
from bater.studies.trials import measure, trial_metrics, with_detector
from bater.workflow import paths
from stages.network import trained_network
from stages.runner import run


def compare_twin(settings: Settings) -> None:
    settings, parts = with_detector(settings, "bater"), []
    for folder, attacked in ((paths.NETWORK, paths.images("pgd")), (paths.BASELINE, paths.BASELINE_ATTACKED)):
        network = trained_network(settings, folder)
        images = {"clean": ImageTable(paths.images("clean")), "pgd": ImageTable(attacked)}
        tables = measure(network, ImageTable(paths.images("train")), images, settings)
        parts.append(trial_metrics(tables, settings, "pgd", by_class=True).assign(network=network.spec.mode))
    write_frame(paths.experiment("networks", "twin"), pd.concat(parts))


if __name__ == "__main__":
    run(compare_twin)
