"""Pass one set of images through the network, and store the summaries that the detector and BATer read."""

from bater.core.tensors import read_tensors
from bater.data.store import ImageTable
from bater.detectors.published import bater_layers
from bater.detectors.sampling import write_samples
from bater.networks.ensemble import Ensemble
from bater.settings import Settings
from stages import paths
from stages.network import trained_network
from stages.runner import run


def sample(settings: Settings, name: str) -> None:
    ensemble = Ensemble.draw(trained_network(settings), settings.sample.passes, settings.seed)
    projections, images = read_tensors(paths.PROJECTIONS), ImageTable(paths.images(name))
    write_samples(ensemble, projections, images, settings, paths.activations(name), bater_layers(ensemble))


if __name__ == "__main__":
    run(sample)
