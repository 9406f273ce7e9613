"""The signal `wavelets`: an image's fine detail, which attacks add to, by colour, scale and direction."""

from abc import abstractmethod
from collections.abc import Iterator

import torch
from torch.nn.functional import avg_pool2d

from bater.signals.signal import Feature, Sample, Signal, Summary

# For each level of the transform, the side of the squares over which the energy is averaged.
_SQUARES = (4, 4, 2)
# About that of rounding to 8 bits.
LEAST_ENERGY = 1e-6
_CACHED_VALUES = 2 * 3 * 224 * 224


class FineDetail(Signal):
    """A signal of the pixels alone. Its features are stored under `key`, and numbered after `prefix`."""

    reads_only_pixels = True
    key: str
    prefix: str

    @abstractmethod
    def compute(self, images: torch.Tensor) -> torch.Tensor:
        """Return the features, as a row for each image."""

    def summaries(self) -> dict[str, Summary]:
        return {self.key: lambda batch: self._in_small_batches(batch.images)}

    def features(self, sample: Sample) -> Iterator[Feature]:
        for number, values in enumerate(sample.summaries[self.key].unbind(1)):
            yield Feature(f"{self.prefix}_{number}", values)

    def _in_small_batches(self, images: torch.Tensor) -> torch.Tensor:
        """Return `compute(images)`, on a CPU from so few images at a time that they stay in its cache."""
        at_once = max(1, _CACHED_VALUES // images[0].numel()) if images.is_cpu else len(images)
        return torch.cat([self.compute(part) for part in images.split(at_once)])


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


def opponent_colours(images: torch.Tensor) -> torch.Tensor:
    """Convert RGB to the brightness and two colour differences. Grey images stay as they are."""
    if images.shape[1] != 3:
        return images
    red, green, blue = images.unbind(1)
    return torch.stack([(red + green + blue) / 3, (red - blue) / 2, (red + blue) / 4 - green / 2], 1)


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
