"""Evaluate BATer against PGD with another number of Bayesian passes."""

from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.settings import Settings
from bater.studies.trials import measure, trial_metrics, with_detector
from bater.workflow import paths
from stages.network import trained_network
from stages.runner import run


def passes(settings: Settings, count: str) -> None:
    images = {name: ImageTable(paths.images(name)) for name in ("clean", "pgd")}
    settings = with_detector(settings, "bater", int(count))
    tables = measure(trained_network(settings), ImageTable(paths.images("train")), images, settings)
    write_frame(paths.experiment("passes", count), trial_metrics(tables, settings, "pgd"))


if __name__ == "__main__":
    run(passes)
