"""The signal `wavelets`: an image's fine detail, which attacks add to, by colour, scale and direction."""

from collections.abc import Iterator

import torch
from torch.nn.functional import avg_pool2d

from bater.signals.fine_detail import LEAST_ENERGY, FineDetail, opponent_colours

# For each level of the transform, the side of the squares over which the energy is averaged.
_SQUARES = (4, 4, 2)


class Wavelets(FineDetail):
    """Computes the mean and the soft minimum, over small squares, of the log energy of the Haar details.

    They are taken at three levels, for diagonal and for straight details, of the brightness and of two colour
    differences. The soft minimum looks at the flattest parts, where a photo has least detail of its own.
    """

    title = "energy of fine detail"
    key, prefix = "/wavelets", "wavelet"

    def compute(self, images: torch.Tensor) -> torch.Tensor:
        return wavelet_energies(images)


def wavelet_energies(images: torch.Tensor) -> torch.Tensor:
    """Compute the features of `Wavelets`, as a row for each image."""
    energies = []
    for square, details in zip(_SQUARES, haar_energies(images), strict=False):
        for detail in details:
            local = (avg_pool2d(detail, square, ceil_mode=True) + LEAST_ENERGY).log().flatten(2)
            energies += [local.mean(2), -(-local).logsumexp(2)]
    return torch.cat(energies, 1)


def haar_energies(images: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yield the energy of the diagonal and of the straight details, at each level from the finest."""
    images = opponent_colours(images)
    while min(images.shape[2:]) >= 2:
        a, b, c, d = (
            images[..., i : images.shape[2] - 1 + i : 2, j : images.shape[3] - 1 + j : 2]
            for i in (0, 1)
            for j in (0, 1)
        )
        yield (a - b - c + d).square(), (a - d).square() + (b - c).square()
        images = (a + b + c + d) / 4


SIGNAL = Wavelets
