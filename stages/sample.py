"""Pass one set of images through the network, and store the summaries that the detector declares."""

from bater.core.tensors import read_tensors
from bater.data.store import ImageTable
from bater.detectors.sampling import sampled_layers, stored_summaries
from bater.features.sampler import Sampler
from bater.features.store import sample_table
from bater.features.summaries import Raw
from bater.networks.ensemble import Ensemble
from bater.settings import Settings
from stages import paths
from stages.network import trained_network
from stages.runner import run


def sample(settings: Settings, name: str) -> None:
    ensemble = Ensemble.draw(trained_network(settings), settings.sample.passes, settings.seed)
    layers = sampled_layers(ensemble, settings.detector)
    summaries = stored_summaries(settings.detector.name, layers, settings.sample)
    if settings.sample.keep_raw:
        summaries += [Raw(layer) for layer in layers]
    sampler = Sampler(ensemble, summaries, read_tensors(paths.PROJECTIONS))
    sample_table(sampler, ImageTable(paths.images(name)), paths.activations(name))


if __name__ == "__main__":
    run(sample)
