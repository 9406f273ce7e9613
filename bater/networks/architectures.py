"""The two networks of the BATer paper, and the list of all built-in ones."""

from collections import OrderedDict

import torch
from torch import nn

from bater.core.errors import InputError
from bater.networks.residual import resnet, wide_resnet

_VGG16_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))


class FewChannelConv2d(nn.Conv2d):
    """A convolution without padding or stride, whose gradient for grey or RGB images is faster on a CPU.

    The CPU's kernel pads the channels to a block of eight. So the filter's columns are passed as channels.
    """

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if not (images.requires_grad and images.is_cpu):
            return super().forward(images)
        columns = images.unfold(3, self.kernel_size[1], 1).movedim(4, 2).flatten(1, 2)
        weight = self.weight.mT.flatten(1, 2)[..., None].clone(memory_format=torch.channels_last)
        return torch.conv2d(columns.contiguous(memory_format=torch.channels_last), weight, self.bias)


def lenet(shape: tuple[int, int, int], classes: int, width: float) -> nn.Module:
    _require_size("lenet", shape, 16)
    first, second, hidden = (max(1, round(units * width)) for units in (20, 50, 500))
    rows, columns = (((side - 4) // 2 - 4) // 2 for side in shape[1:])
    return nn.Sequential(
        OrderedDict(
            conv1=FewChannelConv2d(shape[0], first, 5),
            relu1=nn.ReLU(inplace=True),
            pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(first, second, 5),
            relu2=nn.ReLU(inplace=True),
            pool2=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            dense=nn.Linear(second * rows * columns, hidden),
            relu3=nn.ReLU(inplace=True),
            logits=nn.Linear(hidden, classes),
        )
    )


def vgg16(shape: tuple[int, int, int], classes: int, width: float) -> nn.Module:
    _require_size("vgg16", shape, 32)
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    channels = shape[0]
    for block, (full_width, depth) in enumerate(_VGG16_BLOCKS, 1):
        for step in range(1, depth + 1):
            filters = max(1, round(full_width * width))
            layers[f"conv{block}_{step}"] = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
            layers[f"norm{block}_{step}"] = nn.BatchNorm2d(filters)
            layers[f"relu{block}_{step}"] = nn.ReLU(inplace=True)
            channels = filters
        layers[f"pool{block}"] = nn.MaxPool2d(2)
    layers["flatten"] = nn.Flatten()
    layers["logits"] = nn.Linear(channels * (shape[1] // 32) * (shape[2] // 32), classes)
    return nn.Sequential(layers)


def _require_size(name: str, shape: tuple[int, int, int], smallest: int) -> None:
    if min(shape[1:]) < smallest:
        raise InputError(
            f"data.size is {shape[1]} x {shape[2]}, and {name} needs at least {smallest} pixels a side."
        )


ARCHITECTURES = {"lenet": lenet, "vgg16": vgg16, "resnet": resnet, "wide_resnet": wide_resnet}
