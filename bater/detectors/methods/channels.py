"""BATer, extended by each channel's statistics and the classifier's margin."""

from collections.abc import Sequence

import torch

from bater.detectors.gaussians import ClassGaussians
from bater.detectors.methods.bater import Bater
from bater.features.sampler import References, Sample
from bater.features.summaries import Moments, Summary
from bater.networks.margins import margin
from bater.settings import FeatureSettings, SampleSettings

# Keeps each logarithm finite: at a tie between two classes, or on a class's exact mean.
_LEAST = 1e-2


class Channels(Bater):
    """BATer's distance, and Mahalanobis distances between the statistics of each layer's channels.

    Pooling a layer into one sample forgets which channel gave which value, and on photos that matters. A
    layer's features are BATer's `distance`; `own`, the log Mahalanobis distance from its channels' means and
    deviations to those of the predicted class; and `rival`, `own` less the same for the nearest other class.
    `margin` is the gap between the two highest log probabilities.
    """

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary]:
        return [*Bater.summaries(layers, settings), *(Moments(layer) for layer in layers)]

    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None:
        super().__init__(references, layers, settings)
        self.gaussians = {
            layer: ClassGaussians(references.by_class(f"{layer}/{Moments.kind}")) for layer in layers
        }

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        features = super().features(sample)
        predicted = sample.predicted[:, None]
        for layer, gaussians in self.gaussians.items():
            distances = (gaussians(sample.summaries[f"{layer}/{Moments.kind}"]) + _LEAST).log()
            own = features[f"{layer}/own"] = distances.gather(1, predicted)[:, 0]
            features[f"{layer}/rival"] = own - distances.scatter(1, predicted, torch.inf).amin(1)
        lead = margin(sample.log_probabilities)
        # Both, so that a linear head can suspect a tiny margin, as C&W leaves, and a huge one, as PGD does.
        features["/margin"] = lead
        features["/log_margin"] = (lead + _LEAST).log()
        return features


METHOD = Channels
