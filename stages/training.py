"""Training, for the network and for its twin."""

from pathlib import Path

import pandas as pd

from bater.data.store import ImageTable
from bater.devices import resolve_device, seeded
from bater.settings import ModelSettings, Settings
from bater.training.elbo import train
from bater.training.start import build_classifier, initial_network, starts_trained
from stages import paths
from stages.inputs import link, locate
from stages.network import custom_network


def train_into(folder: Path, settings: Settings, model: ModelSettings) -> pd.DataFrame:
    """Returns the training curve."""
    data = ImageTable(paths.images("train"))
    with seeded(settings.seed, "initialise"):
        custom = custom_network(model.name, len(data.info.classes))
        classifier = build_classifier(model, data.info.classes, data.info.shape, custom)
        network = initial_network(classifier, model, link("weights", locate(model.weights)))
    network.to(resolve_device(settings.device))
    curve = train(network, data, settings.train, settings.seed, starts_trained(network.spec, model))
    network.save(folder)
    return curve
