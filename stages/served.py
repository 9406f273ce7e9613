"""The model that the user already serves, for the stages that start from its published or given weights."""

from functools import partial

from bater.networks.factory import is_factory
from bater.settings import Settings
from bater.training.served import ServedModel, load_served
from stages.inputs import locate
from stages.network import from_factory


def served_model(settings: Settings) -> ServedModel:
    model, served = settings.model, settings.served
    factory = partial(from_factory, model.name) if is_factory(model.name) else None
    return load_served(
        model, served, locate(model.weights), locate(served.class_names), factory, settings.data.channels
    )
