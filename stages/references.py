"""Sample some training images of each class, and fit the projections if there are any."""

from bater.core.tensors import write_tensors
from bater.data.store import ImageTable
from bater.detectors.published import bater_layers
from bater.detectors.sampling import stored_projections, write_samples
from bater.networks.ensemble import Ensemble
from bater.settings import Settings
from stages import paths
from stages.network import trained_network
from stages.runner import run


def references(settings: Settings) -> None:
    train = ImageTable(paths.images("train"))
    ensemble = Ensemble.draw(trained_network(settings), settings.sample.passes, settings.seed)
    layers = bater_layers(ensemble)
    projections = stored_projections(ensemble, train, settings, layers)
    write_samples(ensemble, projections, train, settings, paths.REFERENCES, layers, of_references=True)
    write_tensors(paths.PROJECTIONS, projections)


if __name__ == "__main__":
    run(references)
