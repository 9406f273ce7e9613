"""The user's own network, which declares nothing unless it is a timm model."""

from pathlib import Path

from torch import nn

from bater.core.errors import InputError
from bater.networks.copies import copy_custom
from bater.networks.factory import Factory
from bater.training.served.declared import Declared
from bater.training.served.from_timm import declared_by_timm
from bater.training.served.weights import with_weights
from bater.training.weights import read_weights


def load_from_factory(factory: Factory, weights: Path | None, classes: int | None) -> Declared:
    """Call the factory with `classes`, or else with the number that the weights imply, or else with None."""

    def build(count: int | None) -> nn.Module:
        return copy_custom(factory(count))

    if weights is None:
        body = build(classes)
    else:
        state = read_weights(weights)
        body = with_weights(build(classes) if classes else _any_size(build), build, state, weights)
    return declared_by_timm(body) if getattr(body, "pretrained_cfg", None) else Declared(body)


def _any_size(factory: Factory) -> nn.Module:
    """A network to compare the weights with, since a file does not say which of its tensors is the head."""
    try:
        return factory(2)
    except InputError:  # it loads weights of its own, which fix the number
        return factory(None)
