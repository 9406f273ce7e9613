"""BATer (Li, Tang, Hsieh and Lee, arXiv 2105.08620)."""

from collections.abc import Sequence

import torch

from bater.detectors.method import Method
from bater.features.distances import DistanceToClass
from bater.features.sampler import References, Sample
from bater.features.summaries import Quantiles, Summary
from bater.settings import FeatureSettings, SampleSettings


class Bater(Method):
    """For each layer, the distance from the image's values to those of its predicted class's references.

    A layer's values of all passes are one sample of real numbers. Unlike in the paper, the image and the
    references share their weight draws, and the sorted values may be averaged in blocks.
    """

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary]:
        return [Quantiles(layer, settings.blocks) for layer in layers]

    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None:
        self.to_class = {
            layer: [
                DistanceToClass(of_class, settings.distance, settings.reduce)
                for of_class in references.by_class(f"{layer}/{Quantiles.kind}")
            ]
            for layer in layers
        }

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        rows = {layer: sample.summaries[f"{layer}/{Quantiles.kind}"] for layer in self.to_class}
        distances = self._distances(rows, sample.predicted)
        return {f"{layer}/distance": values for layer, values in distances.items()}

    def _distances(self, rows: dict[str, torch.Tensor], labels: torch.Tensor) -> dict[str, torch.Tensor]:
        if len(labels) == 1:  # grouping would take as long as the distance
            return {layer: to_class[int(labels)](rows[layer]) for layer, to_class in self.to_class.items()}
        labels, order = labels.sort(stable=True)
        classes, counts = (values.tolist() for values in labels.unique_consecutive(return_counts=True))
        back = order.argsort()
        distances = {}
        for layer, to_class in self.to_class.items():
            groups = zip(classes, rows[layer][order].split(counts), strict=True)
            distances[layer] = torch.cat([to_class[label](group) for label, group in groups])[back]
        return distances


METHOD = Bater
