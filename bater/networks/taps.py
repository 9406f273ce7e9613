"""Reading the outputs of named layers."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from bater.core.errors import InputError, did_you_mean, listing
from bater.networks.classifier import Classifier

MAX_CANDIDATES = 48
_RELABELLING_LAYERS = (nn.Identity, nn.Flatten, nn.modules.dropout._DropoutNd)


@contextmanager
def tapped(body: nn.Module, layers: Iterable[str], receive: Callable[[str, Any], None]) -> Iterator[None]:
    """Call `receive(layer, output)` as each layer finishes.

    It must copy what it keeps: an in-place ReLU or a residual `+=` overwrites the output next.
    """
    thread = threading.get_ident()

    def hook(layer: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        if threading.get_ident() == thread:  # a server may score in several threads at once
            receive(layer, output)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(body.get_submodule(layer).register_forward_hook(partial(hook, layer)))
        yield


def layer_sizes(classifier: Classifier) -> dict[str, int]:
    """The number of values for one image of each layer that can be tapped, in the order that they finish."""
    return {layer: shape.numel() for layer, shape in layer_shapes(classifier).items()}


def layer_shapes(classifier: Classifier, count: int = 2) -> dict[str, torch.Size]:
    """The shape for one image of each layer whose output has a row for each of `count` images."""
    images = classifier.probe_images(count)
    shapes: dict[str, torch.Size] = {}

    def measure(layer: str, output: Any) -> None:
        shapes.pop(layer, None)  # a layer that runs twice is tapped at its last call
        if (
            isinstance(output, torch.Tensor)
            and output.is_floating_point()
            and output.shape[:1] == (len(images),)
        ):
            shapes[layer] = output.shape[1:]

    with (
        torch.no_grad(),
        tapped(classifier.body, [n for n, _ in classifier.body.named_modules() if n], measure),
    ):
        classifier(images)
    return shapes


def resolve_layers(classifier: Classifier, wanted: list[str]) -> list[str]:
    """Check the wanted layers and return them. With none, return the candidates for cross-validation."""
    # At two batch sizes, since a table of position biases, say, may happen to have as many rows as a batch.
    in_three = layer_shapes(classifier, 3)
    tappable = [layer for layer, shape in layer_shapes(classifier).items() if in_three.get(layer) == shape]
    for layer in wanted:
        if layer not in tappable:
            raise InputError(
                f"detector.layers names {layer!r}, which is not a layer that this network runs."
                f"{did_you_mean(layer, tappable)} Its layers: {listing(tappable, 200)}."
            )
    if wanted:
        return list(dict.fromkeys(wanted))
    modules = {layer: classifier.body.get_submodule(layer) for layer in tappable}
    leaves = [
        layer
        for layer, module in modules.items()
        if not isinstance(module, _RELABELLING_LAYERS)
        and not any(child in modules.values() for child in module.children())
    ]
    if not leaves:
        raise InputError("model.name: this network has no layer to tap. Build it from torch.nn modules.")
    return [
        leaves[i]
        for i in np.linspace(0, len(leaves) - 1, min(len(leaves), MAX_CANDIDATES)).round().astype(int)
    ]
