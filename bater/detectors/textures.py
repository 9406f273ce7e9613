"""Features of an early layer's channels, in which an attack's fine pattern shows."""

from collections.abc import Mapping
from itertools import pairwise

import torch

from bater.features.sampler import Sample
from bater.features.summaries import Textures

_EARLY_LAYERS = 8


def end_of_first_block(candidates: Mapping[str, int]) -> str:
    """The first early layer that is smaller than the one before it, of layers given with their sizes.

    Cross-validation is no guide here. Where the fitted attacks are easy, all layers tie, and a late one then
    misses attacks that it has not seen.
    """
    early = list(candidates)[:_EARLY_LAYERS]
    return next(
        (layer for before, layer in pairwise(early) if candidates[layer] < candidates[before]), early[0]
    )


def texture_features(sample: Sample, layer: str, floor: float | torch.Tensor) -> dict[str, torch.Tensor]:
    """Each channel's `mean`, log `deviation` and log `roughness`. `floor` keeps the logarithms finite."""
    mean, deviation, roughness = sample.summaries[Textures(layer).column].chunk(3, 1)
    of_channels = {
        "mean": mean,
        "deviation": (deviation + floor).log(),
        "roughness": (roughness + floor).log(),
    }
    return {
        f"{layer}/{what}[{number}]": each
        for what, values in of_channels.items()
        for number, each in enumerate(values.unbind(1))
    }
