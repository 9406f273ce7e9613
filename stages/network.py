"""The network, for the stages that run it."""

from functools import partial
from pathlib import Path

from torch import nn

from bater.models.bayesian import BayesianNetwork, load_network, read_spec
from bater.models.devices import resolve_device
from bater.models.factory import Factory, call_factory, is_factory, split_factory
from bater.models.model import Model, draw_models
from bater.settings import Settings
from stages import paths
from stages.inputs import locate


def custom_network(model_name: str, classes: int) -> nn.Module | None:
    """An instance from the user's factory, if model.name is one."""
    return from_factory(model_name, classes) if is_factory(model_name) else None


def factory_of(model_name: str) -> Factory | None:
    """The user's factory, if model.name is one."""
    return partial(from_factory, model_name) if is_factory(model_name) else None


def from_factory(model_name: str, classes: int | None) -> nn.Module:
    file, function = split_factory(model_name)
    return call_factory(locate(str(file)) or file, function, classes)


def trained_network(settings: Settings, folder: Path = paths.NETWORK) -> BayesianNetwork:
    custom = custom_network(settings.model.name, read_spec(folder).outputs)
    return load_network(folder, resolve_device(settings.device), custom)


def trained_models(settings: Settings) -> dict[str, Model]:
    """Return the detector's models, with the weight draws that every stage shares."""
    return draw_models(trained_network(settings), settings.sample.passes, settings.seed)
