"""The signal `textures`: statistics of an early layer's channels, in which an attack's fine pattern shows."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import torch

from bater.signals.quantiles import quantile_summaries
from bater.signals.signal import FLOOR, Feature, References, Sample, Signal, Summary, for_layers

# Of a wider layer, evenly spaced channels are kept, since each gets weights of its own in the regression.
MOST_TEXTURES = 64
# The square root has no gradient at zero.
LEAST_VARIANCE = 1e-12
_EARLY_LAYERS = 8


def end_of_first_block(candidates: Mapping[str, int]) -> list[str]:
    """Choose the first early layer that is smaller than the one before it, from layers and their sizes.

    Cross-validation is no guide here. Where the fitted attacks are easy, all layers tie, and a late one then
    misses attacks that it has not seen.
    """
    early = list(candidates)[:_EARLY_LAYERS]
    smaller = (layer for before, layer in pairwise(early) if candidates[layer] < candidates[before])
    return [next(smaller, early[0])]


class Textures(Signal):
    """Computes each channel's `mean`, log `deviation` and log `roughness`, from the mean over the passes."""

    title = "texture"
    reads_passes = True
    default_layers = staticmethod(end_of_first_block)

    def summaries(self) -> dict[str, Summary]:
        return for_layers(
            self.layers, "textures", lambda batch, layer: textures(batch.by_channel(batch.passes, layer))
        )

    def reference_summaries(self) -> dict[str, Summary]:
        return quantile_summaries(self.layers, self.options)

    def fit(self, references: References) -> None:
        self.floors = floors_from(references, self.layers)

    def features(self, sample: Sample) -> Iterator[Feature]:
        for layer, floor in self.floors.items():
            yield from texture_features(sample.summaries[f"{layer}/textures"], layer, floor)


def floors_from(references: References, layers: Iterable[str]) -> dict[str, float]:
    """Return for each layer a small share of its references' mean magnitude, to add before a logarithm."""
    return {
        layer: FLOOR * float(references.summaries[f"{layer}/quantiles"].abs().mean()) + 1e-9
        for layer in layers
    }


def textures(outputs: torch.Tensor) -> torch.Tensor:
    """Compute each channel's mean, then its deviation, then its roughness, from the result of `by_channel`.

    Roughness is the mean absolute step from a position to the next, down and across. An output that is no
    two-dimensional feature map counts as one that is a single position wide.
    """
    if outputs.ndim != 5:
        outputs = outputs.reshape(*outputs.shape[:2], -1, 1, outputs.shape[-1])
    values = outputs[..., :: math.ceil(outputs.shape[-1] / MOST_TEXTURES)].mean(1)
    positions = values.flatten(1, 2)
    mean = positions.mean(1, keepdim=True)
    deviation = ((positions - mean).square().mean(1) + LEAST_VARIANCE).sqrt()
    down, across = (values.diff(dim=axis).abs().flatten(1, 2).sum(1) for axis in (1, 2))
    return torch.cat([mean[:, 0], deviation, (down + across) / positions.shape[1]], 1)


def texture_features(summary: torch.Tensor, layer: str, floor: float | torch.Tensor) -> Iterator[Feature]:
    """Turn the result of `textures` into features. `floor` keeps their logarithms finite."""
    mean, deviation, roughness = summary.chunk(3, 1)
    yield Feature("mean", mean, layer)
    yield Feature("deviation", (deviation + floor).log(), layer)
    yield Feature("roughness", (roughness + floor).log(), layer)


SIGNAL = Textures
