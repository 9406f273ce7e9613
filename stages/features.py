"""Compute the detector's features and BATer's distances from the stored summaries of one set of images."""

from bater.fitting.measuring import write_features
from bater.fitting.plan import Plan
from bater.fitting.samples import SampleTable
from bater.models.devices import resolve_device
from bater.settings import Settings
from bater.signals.signal import Options
from bater.workflow import paths
from stages.runner import run


def features(settings: Settings, name: str) -> None:
    plan = Plan.read(paths.PLAN)
    options = Options(distance=settings.features.distance, reduce=settings.features.reduce)
    tables = SampleTable(paths.REFERENCES), SampleTable(paths.activations(name))
    outs = {
        paths.distances(name): plan.signals,
        paths.bater_distances(name): {"wasserstein": plan.bater_layers},
    }
    for out, signals in outs.items():
        write_features(signals, plan, options, *tables, resolve_device(settings.device), out)


if __name__ == "__main__":
    run(features)
