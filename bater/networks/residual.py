"""Residual networks for adversarial training.

Their activation is smooth, which gives a one-step attack a truer gradient (Xie et al. 2020).
"""

from collections import OrderedDict

import torch
from torch import nn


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
    """A network for a CPU. It shrinks the image early, since what survives an attack is coarse anyway."""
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
    """WRN-28-10 at width 1 (Zagoruyko and Komodakis 2016), the usual network of robustness benchmarks."""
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
