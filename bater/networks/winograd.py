"""A 3 x 3 convolution that takes gradients faster on a CPU, by Winograd's F(4 x 4, 3 x 3).

It needs a quarter of the multiplications (Lavin and Gray 2016), which pays on small maps of many channels.
"""

from functools import cache

import torch
from torch import nn

_TILE, _WINDOW = 4, 6
_SIDES = (4, 8)
# With fewer, the transforms cost more than they save.
_FEWEST_CHANNELS, _FEWEST_PIXELS = 96, 512

# The paper's B^T, G and A^T: interpolation at 0, 1, -1, 2, -2 and infinity.
_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_FILTER = [
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


class WinogradConv2d(nn.Conv2d):
    """A padded 3 x 3 convolution with no bias.

    Only training and attacks take the fast way. It rounds differently, and a verdict, which needs no
    gradient, must not depend on the size of its batch.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return winograd(maps, self.weight) if _pays(maps) else super().forward(maps)


def _pays(maps: torch.Tensor) -> bool:
    count, channels, height, width = maps.shape
    return (
        maps.requires_grad
        and maps.is_cpu
        and not torch.is_autocast_enabled("cpu")
        and height == width
        and height in _SIDES
        and channels >= _FEWEST_CHANNELS
        and count * height * width >= _FEWEST_PIXELS
    )


def winograd(maps: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """`conv2d(maps, weight, padding=1)` for square maps whose side is a multiple of 4."""
    count, channels, side, _ = maps.shape
    tiles = side // _TILE
    of_maps, of_filters, of_products = _transforms(side, maps.dtype)
    filters = (of_filters @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(_WINDOW**2, -1, channels)
    # One copy each way. Otherwise the gradient arrives in a layout that makes batch norm far slower.
    pixels = _Transposed.apply(maps.permute(0, 2, 3, 1).flatten(1, 2))
    windows = (of_maps @ pixels.flatten(1)).view(_WINDOW**2, -1, channels)
    outputs = of_products @ (windows @ filters.mT).flatten(1)
    by_tile = outputs.view(_TILE, _TILE, tiles, tiles, count, -1)
    return by_tile.permute(4, 2, 0, 3, 1, 5).contiguous().view(count, side, side, -1).permute(0, 3, 1, 2)


class _Transposed(torch.autograd.Function):
    """Swaps the first two axes, and leaves both the result and the gradient contiguous."""

    @staticmethod
    def forward(context: object, values: torch.Tensor) -> torch.Tensor:
        return values.transpose(0, 1).contiguous()

    @staticmethod
    def backward(context: object, *gradients: torch.Tensor) -> torch.Tensor:
        return gradients[0].transpose(0, 1).contiguous()


@cache
def _transforms(side: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The transforms of flat maps, filters and products. The first also pads, and cuts into windows."""
    into = torch.zeros(_WINDOW, side // _TILE, side + 2, dtype=dtype, device="cpu")
    for tile, start in enumerate(range(0, side, _TILE)):
        into[:, tile, start : start + _WINDOW] = into.new_tensor(_INPUT)
    into, filters, back = into[..., 1:-1], into.new_tensor(_FILTER), into.new_tensor(_OUTPUT)
    of_maps = torch.einsum("ash,btw->absthw", into, into).reshape(-1, side**2)
    return of_maps, torch.kron(filters, filters), torch.kron(back, back)
