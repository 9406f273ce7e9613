"""Loading the network that the `train` stage starts from."""

from bater.data.store import ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.models.devices import seeded
from bater.models.loaders.second import served_network
from bater.settings import Settings
from bater.training.start import starting_network
from bater.workflow.loaders.factory import users_factory
from bater.workflow.loaders.files import locate
from bater.workflow.loaders.served import served_model


def load_model(settings: Settings, train: ImageTable) -> BayesianNetwork:
    """Return the network for the images in `train`, with its starting weights and their noise."""
    model, info = settings.model, train.info
    with seeded(settings.seed, "initialise"):
        if settings.served.enabled:
            network = served_network(served_model(settings).classifier, settings, train)
        else:
            factory = users_factory(model.name)
            network = starting_network(model, info.classes, info.shape, locate(model.weights), factory)
    # A scan must read images as `prepare` did.
    network.spec = network.classifier.spec = network.spec.model_copy(update={"white_level": info.white_level})
    return network
