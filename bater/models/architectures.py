"""The built-in networks.

The residual ones have a smooth activation, which gives a one-step attack a truer gradient (Xie et al. 2020).
"""

from collections import OrderedDict

import torch
from torch import nn

from bater.core.errors import InputError

_VGG16_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))


class Block(nn.Module):
    """A pre-activation residual block (He et al. 2016). With `halve`, its maps come out half as wide."""

    def __init__(self, inputs: int, outputs: int, halve: bool = False) -> None:
        super().__init__()
        self.norm1, self.silu1 = nn.BatchNorm2d(inputs), nn.SiLU()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, 2 if halve else 1, 1, bias=False)
        self.norm2, self.silu2 = nn.BatchNorm2d(outputs), nn.SiLU()
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.shortcut = nn.Sequential()
        if halve:
            self.shortcut.add_module("pool", nn.AvgPool2d(2, ceil_mode=True))
        if inputs != outputs:
            self.shortcut.add_module("conv", nn.Conv2d(inputs, outputs, 1, bias=False))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        inner = self.conv1(self.silu1(self.norm1(maps)))
        return self.shortcut(maps) + self.conv2(self.silu2(self.norm2(inner)))


def resnet(shape: tuple[int, int, int], classes: int, width: float) -> nn.Module:
    """Build a small ResNet for a CPU. It shrinks the image early, since robust features are coarse anyway."""
    first, second, third = (max(1, round(units * width)) for units in (48, 128, 256))
    return _with_head(
        third,
        classes,
        conv=nn.Conv2d(shape[0], first, 4, 2, 1, bias=False),
        block1=Block(first, second, halve=True),
        block2=Block(second, second),
        block3=Block(second, third, halve=True),
        block4=Block(third, third),
    )


def wide_resnet(shape: tuple[int, int, int], classes: int, width: float) -> nn.Module:
    """Build WRN-28-10 at width 1 (Zagoruyko and Komodakis 2016), the usual one in robustness benchmarks."""
    channels = 16
    layers: dict[str, nn.Module] = {"conv": nn.Conv2d(shape[0], channels, 3, padding=1, bias=False)}
    for group, units in enumerate((160, 320, 640), 1):
        outputs = max(1, round(units * width))
        for step in range(1, 5):
            layers[f"block{group}_{step}"] = Block(channels, outputs, halve=group > 1 and step == 1)
            channels = outputs
    return _with_head(channels, classes, **layers)


def _with_head(channels: int, classes: int, **layers: nn.Module) -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            **layers,
            norm=nn.BatchNorm2d(channels),
            silu=nn.SiLU(),
            pool=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
            logits=nn.Linear(channels, classes),
        )
    )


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
