"""The signal `wavelets`: an image's fine detail, which attacks add to, by colour, scale and direction."""

from collections.abc import Iterator

import torch
from torch.nn.functional import avg_pool2d

from bater.signals.signal import Feature, Sample, Signal, Summary

# For each level of the transform, the side of the squares over which the energy is averaged.
_SQUARES = (4, 4, 2)
# About that of rounding to 8 bits.
_LEAST_ENERGY = 1e-6
# So few that the many small steps stay in the CPU's cache.
_CACHED_IMAGES = 2


class Wavelets(Signal):
    """Computes the mean and the soft minimum, over small squares, of the log energy of the Haar details.

    They are taken at three levels, for diagonal and for straight details, of the brightness and of two colour
    differences. The soft minimum looks at the flattest parts, where a photo has least detail of its own.
    """

    title = "energy of fine detail"

    def summaries(self) -> dict[str, Summary]:
        return {"/wavelets": lambda batch: wavelet_energies(batch.images)}

    def features(self, sample: Sample) -> Iterator[Feature]:
        for number, values in enumerate(sample.summaries["/wavelets"].unbind(1)):
            yield Feature(f"wavelet_{number}", values)


def wavelet_energies(images: torch.Tensor) -> torch.Tensor:
    """Compute the features of `Wavelets`, as a row for each image."""
    at_once = _CACHED_IMAGES if images.device.type == "cpu" else len(images)
    return torch.cat([_energies(part) for part in images.split(at_once)])


def _energies(images: torch.Tensor) -> torch.Tensor:
    if images.shape[1] == 3:
        red, green, blue = images.unbind(1)
        images = torch.stack([(red + green + blue) / 3, (red - blue) / 2, (red + blue) / 4 - green / 2], 1)
    energies = []
    for square in _SQUARES:
        if min(images.shape[2:]) < 2:
            break
        a, b, c, d = (
            images[..., i : images.shape[2] - 1 + i : 2, j : images.shape[3] - 1 + j : 2]
            for i in (0, 1)
            for j in (0, 1)
        )
        for detail in ((a - b - c + d).square(), (a - d).square() + (b - c).square()):
            local = (avg_pool2d(detail, square, ceil_mode=True) + _LEAST_ENERGY).log().flatten(2)
            energies += [local.mean(2), -(-local).logsumexp(2)]
        images = (a + b + c + d) / 4
    return torch.cat(energies, 1)


SIGNAL = Wavelets
