"""Loading the trained network, for the stages that run it."""

from pathlib import Path

from bater.models.bayesian import BayesianNetwork, load_network, read_spec
from bater.models.devices import resolve_device
from bater.settings import Settings
from bater.workflow import paths
from bater.workflow.loaders.factory import users_factory


def trained_network(settings: Settings, folder: Path = paths.NETWORK) -> BayesianNetwork:
    """Load the network that a training stage saved in `folder`."""
    factory = users_factory(settings.model.name)
    custom = None if factory is None else factory(read_spec(folder).outputs)
    return load_network(folder, resolve_device(settings.device), custom)
