"""The user's own function that builds their network, which `model.name` names as FILE.py:FUNCTION."""

from functools import partial

from bater.models.factory import Factory, call_factory, is_factory, split_factory
from bater.workflow.loaders.files import locate


def users_factory(model_name: str) -> Factory | None:
    """Return the function from a number of classes to the user's network, or None for any other model."""
    if not is_factory(model_name):
        return None
    file, function = split_factory(model_name)
    return partial(call_factory, locate(str(file)) or file, function)
