"""Fit the posterior over the network's weights."""

from bater.data.store import ImageTable
from bater.devices import resolve_device, seeded
from bater.settings import Settings
from bater.storage import versioned, write_json
from bater.training.elbo import train as train_network
from bater.training.start import build_classifier, initial_network, starts_trained
from stages import paths
from stages.inputs import link, locate
from stages.network import custom_network
from stages.runner import run


def train(settings: Settings) -> None:
    model, data = settings.model, ImageTable(paths.images("train"))
    with seeded(settings.seed, "initialise"):
        custom = custom_network(model.name, len(data.info.classes))
        classifier = build_classifier(model, data.info.classes, data.info.shape, custom)
        network = initial_network(classifier, model, link("weights", locate(model.weights)))
    network.to(resolve_device(settings.device))
    curve = train_network(network, data, settings.train, settings.seed, starts_trained(network.spec, model))
    network.save(paths.NETWORK)
    points = curve.round(5).melt("epoch", var_name="series").to_dict("records")
    write_json(paths.plot("training"), versioned({"points": points}))


if __name__ == "__main__":
    run(train)
