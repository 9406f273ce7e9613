"""The signal `patches`: the busiest small square of an image, which an adversarial patch is."""

import torch
from torch.nn.functional import avg_pool2d

from bater.signals.fine_detail import FineDetail
from bater.signals.wavelets import haar_energies

# For each level of the transform, the side of the cells that cover 8 pixels.
_CELLS = (4, 2, 1)
# The square's share of the short side. A patch of 5% of the image has a side of 0.22.
_WINDOW = 0.19
_LEAST_ENERGY = 1e-5


class Patches(FineDetail):
    """Computes, at three scales, the highest mean log energy of detail that any small square has.

    It does so for the brightness, for each colour difference and for the weaker of those two. It also gives
    all three in the square where that last is highest. Text and edges leave some cells flat, and the mean
    of logarithms is high only where all are busy.
    """

    title = "busiest small square"
    key, prefix = "/patches", "patch"

    def compute(self, images: torch.Tensor) -> torch.Tensor:
        return busiest_squares(images)


def busiest_squares(images: torch.Tensor) -> torch.Tensor:
    """Compute the features of `Patches`, as a row for each image."""
    found = []
    for cell, (diagonal, straight) in zip(_CELLS, haar_energies(images), strict=False):
        cells = (avg_pool2d(straight + diagonal / 2, cell, ceil_mode=True) + _LEAST_ENERGY).log()
        cells = torch.cat([cells, cells[:, -2:].amin(1, keepdim=True)], 1)
        squares = avg_pool2d(cells, max(1, round(_WINDOW * min(cells.shape[2:]))), 1).flatten(2)
        busiest = squares[:, -1:].argmax(2, keepdim=True).expand(-1, images.shape[1], 1)
        found += [squares.amax(2), squares[:, :-1].gather(2, busiest)[..., 0]]
    return torch.cat(found, 1)


SIGNAL = Patches
