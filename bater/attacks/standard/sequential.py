"""A hand-written backward pass for the images' gradient, in a sequential network of known layers.

It gives autograd's gradient for less work. Images whose loss is flat, as those are that C&W has already
fooled, are left out. A ReLU runs after the pooling that follows it, and only each pooling's maxima go back.
A convolution over few channels avoids the CPU's own kernel, which pads them to a whole block.
"""

from collections.abc import Callable
from itertools import pairwise, product, starmap
from typing import Any

import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from bater.attacks.gradients import gradient_at
from bater.attacks.standard.pooled_convolution import pooled_convolution_gradient
from bater.networks.architectures import ARCHITECTURES
from bater.networks.bayesian import Weights
from bater.networks.classifier import Classifier

Rows = torch.Tensor | slice
# From the gradient of a layer's output to that of its input, for some rows of the batch.
Back = Callable[[torch.Tensor, Rows], torch.Tensor]

_FEW_CHANNELS = 3
# With more, the table of filters outgrows the cache.
_MOST_LOOKED_UP_CHANNELS = 32
_TOLERANCE = 1e-4


def is_usable(classifier: Classifier, hinge_loss: bool) -> bool:
    """Whether the backward pass handles every layer, beats autograd here, and agrees with it on a probe.

    It is faster where a convolution is pooled at once, as in LeNet, and for a `hinge_loss`. That was measured
    for the built-in networks on a CPU. On a GPU, finding the flat rows would make every step wait.
    """
    body = classifier.body
    if classifier.spec.name not in ARCHITECTURES or classifier.device.type != "cpu":
        return False
    if type(body) is not nn.Sequential or not all(map(_is_handled, body)):
        return False
    pays = hinge_loss or any(starmap(_can_fuse, pairwise(layer for _, layer in _in_running_order(body))))
    return pays and _agrees_with_autograd(classifier)


def _is_handled(layer: Any) -> bool:
    """Whether the layer's exact type and every option are ones that its backward function was written for."""
    kind = type(layer)
    if kind is nn.Conv2d:
        side, padding = layer.kernel_size[0], layer.padding[0]
        options = (
            layer.kernel_size,
            layer.padding,
            layer.stride,
            layer.dilation,
            layer.groups,
            layer.padding_mode,
        )
        return options == ((side, side), (padding, padding), (1, 1), (1, 1), 1, "zeros")
    if kind is nn.MaxPool2d:
        return (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode) == (
            2,
            2,
            0,
            1,
            False,
        )
    if kind is nn.BatchNorm2d:
        return layer.affine and layer.track_running_stats and not layer.training
    if kind is nn.Flatten:
        return (layer.start_dim, layer.end_dim) == (1, -1)
    return kind in (nn.ReLU, nn.Linear)


def _can_fuse(layer: nn.Module, following: nn.Module | None) -> bool:
    """Whether `_pooled_convolution` handles the pair."""
    return (
        isinstance(layer, nn.Conv2d)
        and isinstance(following, nn.MaxPool2d)
        and layer.padding == (0, 0)
        and layer.kernel_size[0] % 2 == 1
        and layer.in_channels <= _MOST_LOOKED_UP_CHANNELS
    )


def _in_running_order(body: nn.Module) -> list[tuple[str, nn.Module]]:
    """The layers, with each pooling before the ReLU that it follows. The two commute."""
    layers = list(body.named_children())
    for place in range(len(layers) - 1):
        if isinstance(layers[place][1], nn.ReLU) and isinstance(layers[place + 1][1], nn.MaxPool2d):
            layers[place], layers[place + 1] = layers[place + 1], layers[place]
    return layers


def _agrees_with_autograd(classifier: Classifier) -> bool:
    """Catches what a layer's options do not show, such as a hook."""
    images = classifier.probe_images().to(classifier.mean.dtype)
    try:
        ours = gradient_at(lambda point: sequential_logits(classifier, {}, point).sin(), images)
    except RuntimeError:  # known layers, in an order that the backward pass was not written for
        return False
    expected = gradient_at(lambda point: classifier(point).sin(), images)
    return bool((ours - expected).norm() <= _TOLERANCE * expected.norm())


def sequential_logits(classifier: Classifier, drawn: Weights, images: torch.Tensor) -> torch.Tensor:
    """The logits in eval mode, with `drawn` in place of those weights. Only the images get a gradient."""
    return _Sequential.apply((images - classifier.mean) / classifier.std, classifier.body, drawn)


class _Sequential(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, body: nn.Module, drawn: Weights) -> torch.Tensor:
        layers = _in_running_order(body)
        ctx.backs = []
        while layers:
            name, layer = layers.pop(0)
            own = {key: drawn.get(f"{name}.{key}", value) for key, value in layer.named_parameters()}
            step = _LAYERS[type(layer)]
            if layers and _can_fuse(layer, layers[0][1]):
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
    padding = int(layer.padding[0])
    outputs = functional.conv2d(inputs, weight, bias, padding=padding)
    _, channels, side, _ = weight.shape
    height, width = outputs.shape[2:]

    def back(gradients: torch.Tensor, rows: Rows) -> torch.Tensor:
        if channels > _FEW_CHANNELS:
            return functional.conv_transpose2d(gradients, weight, padding=padding)
        count = len(gradients)
        parts = weight.flatten(1).T.expand(count, -1, -1).bmm(gradients.flatten(2))
        parts = parts.view(count, channels, side, side, height, width)
        padded = gradients.new_zeros(count, channels, height + side - 1, width + side - 1)
        for down, across in product(range(side), repeat=2):
            padded[..., down : down + height, across : across + width] += parts[:, :, down, across]
        return functional.pad(padded, [-padding] * 4)

    return outputs, back


def _pooled_convolution(
    layer: nn.Conv2d, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> tuple[torch.Tensor, Back]:
    """A convolution without padding, and the 2 x 2 pooling after it."""
    outputs, places = functional.max_pool2d(functional.conv2d(inputs, weight, bias), 2, return_indices=True)
    height, width = inputs.shape[2:]
    return outputs, lambda gradients, rows: pooled_convolution_gradient(
        gradients, _select(places, rows), weight, height, width
    )


def _select(values: torch.Tensor, rows: Rows) -> torch.Tensor:
    """`values[rows]`, copied image by image and kept channels-last. Plain indexing is slower."""
    if isinstance(rows, slice):
        return values[rows]
    return values.movedim(1, -1).index_select(0, rows).movedim(-1, 1)


def _pooling(layer: nn.MaxPool2d, inputs: torch.Tensor) -> tuple[torch.Tensor, Back]:
    outputs, places = functional.max_pool2d(inputs, layer.kernel_size, return_indices=True)
    size = list(inputs.shape[2:])

    def back(gradients: torch.Tensor, rows: Rows) -> torch.Tensor:
        gradients = gradients.contiguous(memory_format=torch.channels_last)
        return functional.max_unpool2d(gradients, _select(places, rows), [2, 2], output_size=size)

    return outputs, back


def _relu(layer: nn.ReLU, inputs: torch.Tensor) -> tuple[torch.Tensor, Back]:
    outputs = inputs.relu_()
    return outputs, lambda gradients, rows: torch.ops.aten.threshold_backward(
        gradients, _select(outputs, rows), 0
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
    layer: nn.Linear, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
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
