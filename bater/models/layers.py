"""Finding a network's layers and their channel axes, and reading their outputs."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from bater.core.errors import InputError, did_you_mean, listing
from bater.models.classifier import Classifier

MAX_CANDIDATES = 48
# The channel axis of an output.
FIRST, LAST = 1, -1
_RELABELLING_LAYERS = (nn.Identity, nn.Flatten, nn.modules.dropout._DropoutNd)
_CHANNELS_FIRST = (
    nn.modules.conv._ConvNd,
    nn.modules.batchnorm._NormBase,
    nn.GroupNorm,
    nn.MaxPool2d,
    nn.AvgPool2d,
    nn.AdaptiveAvgPool2d,
    nn.AdaptiveMaxPool2d,
)


@contextmanager
def tapped(body: nn.Module, layers: Iterable[str], receive: Callable[[str, Any], None]) -> Iterator[None]:
    """Call `receive(layer, output)` each time that one of the layers finishes within this context.

    `receive` must copy what it keeps: an in-place ReLU or a residual `+=` overwrites the output next.
    """
    thread = threading.get_ident()

    def hook(layer: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        if threading.get_ident() == thread:  # a server may score in several threads at once
            receive(layer, output)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(body.get_submodule(layer).register_forward_hook(partial(hook, layer)))
        yield


def _all_layers(body: nn.Module) -> list[str]:
    """Return the names of the layers that can be read. An ONNX model lists its own."""
    return getattr(body, "layer_names", None) or [name for name, _ in body.named_modules() if name]


def layer_shapes(classifier: Classifier, count: int = 2) -> dict[str, torch.Size]:
    """Return the output shape for one image of each layer that gives a row for each of `count` images."""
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

    with torch.no_grad(), tapped(classifier.body, _all_layers(classifier.body), measure):
        classifier(images)
    return shapes


def resolve_layers(classifier: Classifier, wanted: list[str]) -> list[str]:
    """Return the wanted layers once they are checked, or with none the candidates for cross-validation."""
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
    places = np.linspace(0, len(leaves) - 1, min(len(leaves), MAX_CANDIDATES)).round().astype(int)
    return [leaves[place] for place in places]


def usual_axis(dimensions: int) -> int:
    """Return the default channel axis of an output with so many axes: N x C x H x W, or else N x ... x C."""
    return FIRST if dimensions == 4 else LAST


@torch.no_grad()
def record_channel_axes(classifier: Classifier) -> None:
    """Note in the classifier's spec each layer whose channel axis is not the usual one."""
    body, images = classifier.body, classifier.probe_images()
    before, axis = images, FIRST
    unusual: dict[str, int] = {}

    def follow(layer: str, output: Any) -> None:
        nonlocal before, axis
        unusual.pop(layer, None)  # a layer that runs twice is tapped at its last call
        if isinstance(output, torch.Tensor) and output.ndim > 2 and len(output) == len(images):
            axis = _defined_axis(body.get_submodule(layer)) or _inherited_axis(output, before, axis)
            before = output
            if axis != usual_axis(output.ndim):
                unusual[layer] = axis

    with tapped(body, _all_layers(body), follow):
        classifier(images)
    classifier.spec = classifier.spec.model_copy(update={"channel_axes": unusual})


def _defined_axis(layer: nn.Module) -> int | None:
    """Return the channel axis that PyTorch defines for this kind of layer, or None."""
    if isinstance(layer, _CHANNELS_FIRST):
        return FIRST
    # Subclasses such as LayerNorm2d permute their input and their output.
    if type(layer).forward is nn.Linear.forward:
        return LAST
    is_norm = type(layer).forward in (nn.LayerNorm.forward, nn.RMSNorm.forward)
    return LAST if is_norm and len(layer.normalized_shape) == 1 else None  # type: ignore[arg-type]


def _inherited_axis(output: torch.Tensor, before: torch.Tensor, axis: int) -> int:
    """Guess an output's channel axis from the output `before` it, whose channels lie along `axis`.

    Concatenation keeps the number of positions, pooling that of the channels, and a permutation their stride.
    """
    is_view = output.data_ptr() == before.data_ptr()
    return max(
        (FIRST, LAST),
        key=lambda candidate: (
            output.numel() * before.shape[axis] == before.numel() * output.shape[candidate],
            output.shape[candidate] == before.shape[axis],
            is_view and output.stride(candidate) == before.stride(axis),
            candidate == axis,
        ),
    )
