"""Loading a model that the user already serves, with its own preprocessing and class names."""

from bater.training.served.load import ServedModel, load_served

__all__ = ["ServedModel", "load_served"]
