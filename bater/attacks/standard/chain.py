"""A network's logits with a quick gradient for the images, where the network is a plain chain of layers.

It is autograd's gradient, for less work. Images whose loss is flat are left out of the way back, as those
are that C&W has already fooled. A ReLU runs after the pooling that follows it, and only the pooling's winners
go back. A convolution over few channels avoids the CPU's own kernel, which pads them to a whole block.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from bater.attacks.standard.winners import back_through_winners
from bater.networks.architectures import ARCHITECTURES
from bater.networks.bayesian import Weights
from bater.networks.classifier import Classifier

Rows = torch.Tensor | slice
# From the gradient of a layer's output to that of its input, for some rows of the batch.
Back = Callable[[torch.Tensor, Rows], torch.Tensor]

_FEW_CHANNELS = 3
# With more, the table of filters outgrows the cache.
_MOST_LOOKED_UP_CHANNELS = 32


def is_chain(classifier: Classifier) -> bool:
    """On a GPU, finding the flat rows would make every step wait."""
    return classifier.spec.name in ARCHITECTURES and classifier.device.type == "cpu"


def chain_logits(classifier: Classifier, drawn: Weights, images: torch.Tensor) -> torch.Tensor:
    """As in eval mode, with `drawn` in place of those weights."""
    return _Chain.apply((images - classifier.mean) / classifier.std, classifier.body, drawn)


class _Chain(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, body: nn.Module, drawn: Weights) -> torch.Tensor:
        layers = list(body.named_children())
        for place in range(len(layers) - 1):
            if isinstance(layers[place][1], nn.ReLU) and isinstance(layers[place + 1][1], nn.MaxPool2d):
                layers[place], layers[place + 1] = layers[place + 1], layers[place]
        ctx.backs = []
        while layers:
            name, layer = layers.pop(0)
            own = {key: drawn.get(f"{name}.{key}", value) for key, value in layer.named_parameters()}
            step = _LAYERS[type(layer)]
            pooled = step is _convolution and isinstance(layers[0][1], nn.MaxPool2d)
            if pooled and values.shape[1] <= _MOST_LOOKED_UP_CHANNELS:
                step = _pooled_convolution
                del layers[0]
            values, back = step(layer, values, **own)
            ctx.backs.append(back)
        return values

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        count, steep = len(gradients), gradients.any(1).nonzero()[:, 0]
        rows: Rows = steep if 0 < len(steep) < count else slice(None)
        gradients = gradients[rows]
        for back in reversed(ctx.backs):
            gradients = back(gradients, rows)
        whole = gradients.new_zeros(count, *gradients.shape[1:])
        whole[rows] = gradients
        return whole, None, None


def _convolution(
    layer: nn.Conv2d, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> tuple[torch.Tensor, Back]:
    margin = int(layer.padding[0])
    outputs = functional.conv2d(inputs, weight, bias, padding=margin)
    _, channels, side, _ = weight.shape
    height, width = outputs.shape[2:]

    def back(gradients: torch.Tensor, rows: Rows) -> torch.Tensor:
        if channels > _FEW_CHANNELS:
            return functional.conv_transpose2d(gradients, weight, padding=margin)
        count = len(gradients)
        parts = weight.flatten(1).T.expand(count, -1, -1).bmm(gradients.flatten(2))
        parts = parts.view(count, channels, side, side, height, width)
        padded = gradients.new_zeros(count, channels, height + side - 1, width + side - 1)
        for down, across in product(range(side), repeat=2):
            padded[..., down : down + height, across : across + width] += parts[:, :, down, across]
        return functional.pad(padded, [-margin] * 4)

    return outputs, back


def _pooled_convolution(
    layer: nn.Conv2d, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor
) -> tuple[torch.Tensor, Back]:
    """Without padding, and with its 2 x 2 pooling."""
    outputs, places = functional.max_pool2d(functional.conv2d(inputs, weight, bias), 2, return_indices=True)
    height, width = inputs.shape[2:]
    return outputs, lambda gradients, rows: back_through_winners(
        gradients, _some(places, rows), weight, height, width
    )


def _some(values: torch.Tensor, rows: Rows) -> torch.Tensor:
    """Indexing copies value by value. This copies whole images, and keeps their channels last."""
    if isinstance(rows, slice):
        return values[rows]
    return values.movedim(1, -1).index_select(0, rows).movedim(-1, 1)


def _pooling(layer: nn.MaxPool2d, inputs: torch.Tensor) -> tuple[torch.Tensor, Back]:
    outputs, places = functional.max_pool2d(inputs, layer.kernel_size, return_indices=True)
    size = list(inputs.shape[2:])

    def back(gradients: torch.Tensor, rows: Rows) -> torch.Tensor:
        gradients = gradients.contiguous(memory_format=torch.channels_last)
        return functional.max_unpool2d(gradients, _some(places, rows), [2, 2], output_size=size)

    return outputs, back


def _relu(layer: nn.ReLU, inputs: torch.Tensor) -> tuple[torch.Tensor, Back]:
    outputs = inputs.relu_()
    return outputs, lambda gradients, rows: torch.ops.aten.threshold_backward(
        gradients, _some(outputs, rows), 0
    )


def _normalisation(layer: Any, inputs: torch.Tensor, **own: torch.Tensor) -> tuple[torch.Tensor, Back]:
    mean, variance = layer.running_mean, layer.running_var
    outputs = functional.batch_norm(inputs, mean, variance, own["weight"], own["bias"], eps=layer.eps)
    scale = (own["weight"] / (variance + layer.eps).sqrt()).view(-1, 1, 1)
    return outputs, lambda gradients, rows: gradients * scale


def _flatten(layer: nn.Flatten, inputs: torch.Tensor) -> tuple[torch.Tensor, Back]:
    shape = inputs.shape[1:]
    return inputs.flatten(1), lambda gradients, rows: gradients.unflatten(1, shape).contiguous(
        memory_format=torch.channels_last
    )


def _linear(
    layer: nn.Linear, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor
) -> tuple[torch.Tensor, Back]:
    return functional.linear(inputs, weight, bias), lambda gradients, rows: gradients @ weight


_LAYERS: dict[type, Callable[..., tuple[torch.Tensor, Back]]] = {
    nn.Conv2d: _convolution,
    nn.MaxPool2d: _pooling,
    nn.ReLU: _relu,
    nn.BatchNorm2d: _normalisation,
    nn.Flatten: _flatten,
    nn.Linear: _linear,
}
