"""`FineDetail`, the base of the signals `wavelets`, `residuals` and `patches`, and their colour space."""

from abc import abstractmethod
from collections.abc import Iterator

import torch

from bater.signals.signal import Feature, Sample, Signal, Summary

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


def opponent_colours(images: torch.Tensor) -> torch.Tensor:
    """Convert RGB to the brightness and two colour differences. Grey images stay as they are."""
    if images.shape[1] != 3:
        return images
    red, green, blue = images.unbind(1)
    return torch.stack([(red + green + blue) / 3, (red - blue) / 2, (red + blue) / 4 - green / 2], 1)
