"""Putting published weights or the user's file into a network, for however many classes they have."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from torch import nn

from bater.networks.catalogue import Size, build_published, published_weights
from bater.networks.classifier import load_weights
from bater.training.weights import State, adapted, implied_classes, read_weights


def with_weights(
    body: nn.Module, build: Callable[[int], nn.Module], weights: State, origin: object
) -> nn.Module:
    """The network holding the weights. If they have another number of classes, `build` makes it anew."""
    weights = adapted(weights, body)
    if (classes := implied_classes(body, weights)) is not None:
        body = build(classes)
    load_weights(body.cpu().float(), weights, origin)
    return body


def load_published(name: str, path: Path | None, size: Size | None) -> nn.Module:
    """A timm or torchvision network with the file's weights, or else its published ones."""
    build = partial(build_published, name, size=size)
    body = build(1000)  # first, so that a wrong name is reported as one and not as a failed download
    weights = published_weights(name, size) if path is None else read_weights(path)
    return with_weights(body, build, weights, path or name)
