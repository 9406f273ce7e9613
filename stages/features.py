"""Measure one set of images against the references, for the saved detector and for BATer."""

from bater.core.devices import resolve_device
from bater.detectors.features import feature_table
from bater.detectors.methods import method_named
from bater.detectors.published import bater_table
from bater.features.store import SampleTable
from bater.settings import Settings
from stages import paths
from stages.runner import run


def features(settings: Settings, name: str) -> None:
    device = resolve_device(settings.device)
    stored = SampleTable(paths.REFERENCES)
    references = stored.references(stored.summaries, device)
    method = method_named(settings.detector.name)(references, list(stored.layer_sizes), settings.features)
    samples = SampleTable(paths.activations(name))
    feature_table(method, samples, device, paths.distances(name), stored.layer_sizes)
    bater_table(stored, samples, settings.features, device, paths.bater_distances(name))


if __name__ == "__main__":
    run(features)
