"""The signal `wasserstein`: the distance of BATer (Li, Tang, Hsieh and Lee, arXiv 2105.08620)."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

import torch

from bater.signals.distances import distance_to_own_class
from bater.signals.quantiles import quantile_summaries
from bater.signals.signal import Feature, References, Sample, Signal, Summary


class Wasserstein(Signal):
    """Computes, for each layer, the distance from the image's activations to those of its class's references.

    The class is the predicted one. A layer's values in all passes are one sample of real numbers, and the
    distance between samples is the 1-Wasserstein distance or, by `features.distance`, the KL divergence.
    Unlike in the paper, the image and the references share their weight draws, and the sorted values may be
    averaged in blocks.
    """

    title = "distance to the class"
    layer_choice: ClassVar[Literal["few", "one", "all"]] = "few"
    reads_passes = True

    @staticmethod
    def default_layers(candidates: Mapping[str, int]) -> list[str]:
        return list(candidates)

    def summaries(self) -> dict[str, Summary]:
        return quantile_summaries(self.layers, self.options)

    reference_summaries = summaries

    def fit(self, references: References) -> None:
        self.to_own_class = {
            layer: distance_to_own_class(references.by_class(f"{layer}/quantiles"), self.options)
            for layer in self.layers
        }

    def distance(self, sample: Sample, layer: str) -> torch.Tensor:
        """Compute each image's distance in one layer."""
        return self.to_own_class[layer](sample.summaries[f"{layer}/quantiles"], sample.predicted)

    def features(self, sample: Sample) -> Iterator[Feature]:
        for layer in self.layers:
            yield Feature("distance", self.distance(sample, layer), layer)


SIGNAL = Wasserstein
