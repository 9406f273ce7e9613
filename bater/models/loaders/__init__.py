"""Loading a model that the user already serves, with its own preprocessing and class names."""

from bater.models.loaders.load import ServedModel, load_served

__all__ = ["ServedModel", "load_served"]
