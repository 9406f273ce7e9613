"""Loading the model that the user already serves, with its published or given weights."""

from bater.models.factory import Factory
from bater.models.loaders import ServedModel, load_served
from bater.settings import Settings
from bater.workflow.loaders.factory import users_factory
from bater.workflow.loaders.files import locate


def served_model(settings: Settings, factory: Factory | None = None) -> ServedModel:
    """Load the served model. A `factory` takes the place of the user's, if `model.name` names one."""
    model, served = settings.model, settings.served
    weights, class_names = locate(model.weights), locate(served.class_names)
    factory = factory or users_factory(model.name)
    return load_served(model, served, weights, class_names, factory, settings.data.channels)
