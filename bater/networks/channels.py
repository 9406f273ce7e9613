"""Finding which axis of each layer's output holds the channels."""

from typing import Any

import torch
from torch import nn

from bater.networks.classifier import Classifier
from bater.networks.taps import tapped

FIRST, LAST = 1, -1
_CHANNELS_FIRST = (
    nn.modules.conv._ConvNd,
    nn.modules.batchnorm._NormBase,
    nn.GroupNorm,
    nn.MaxPool2d,
    nn.AvgPool2d,
    nn.AdaptiveAvgPool2d,
    nn.AdaptiveMaxPool2d,
)


def usual_axis(dimensions: int) -> int:
    """The channel axis that an output with so many axes is taken to have: N x C x H x W, or N x ... x C."""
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

    with tapped(body, [name for name, _ in body.named_modules() if name], follow):
        classifier(images)
    classifier.spec = classifier.spec.model_copy(update={"channel_axes": unusual})


def _defined_axis(layer: nn.Module) -> int | None:
    """The axis that PyTorch defines for this kind of layer, if it does."""
    if isinstance(layer, _CHANNELS_FIRST):
        return FIRST
    # Subclasses such as LayerNorm2d permute their input and their output.
    if type(layer).forward is nn.Linear.forward:
        return LAST
    is_norm = type(layer).forward in (nn.LayerNorm.forward, nn.RMSNorm.forward)
    return LAST if is_norm and len(layer.normalized_shape) == 1 else None  # type: ignore[arg-type]


def _inherited_axis(output: torch.Tensor, before: torch.Tensor, axis: int) -> int:
    """The axis that best continues the channels of the layer before, which lie along its `axis`.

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
