"""The model that the user already serves, for the stages that start from its published or given weights."""

from bater.models.loaders import ServedModel, load_served
from bater.settings import Settings
from stages.inputs import locate
from stages.network import factory_of


def served_model(settings: Settings) -> ServedModel:
    model, served = settings.model, settings.served
    factory = factory_of(model.name)
    return load_served(
        model, served, locate(model.weights), locate(served.class_names), factory, settings.data.channels
    )
