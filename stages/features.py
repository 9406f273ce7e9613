"""Measure one set of images against the references, for the saved detector and for BATer."""

from bater.fitting.measuring import write_features
from bater.fitting.plan import Plan
from bater.fitting.samples import SampleTable
from bater.models.devices import resolve_device
from bater.settings import Settings
from bater.signals.signal import Options
from stages import paths
from stages.runner import run


def features(settings: Settings, name: str) -> None:
    plan, options = (
        Plan.read(paths.PLAN),
        Options(distance=settings.features.distance, reduce=settings.features.reduce),
    )
    tables = SampleTable(paths.REFERENCES), SampleTable(paths.activations(name))
    outs = {
        paths.distances(name): plan.signals,
        paths.bater_distances(name): {"wasserstein": plan.bater_layers},
    }
    for out, signals in outs.items():
        write_features(signals, plan, options, *tables, resolve_device(settings.device), out)


if __name__ == "__main__":
    run(features)
