"""Kernel density and Bayesian uncertainty (Feinman, Curtin, Shintre and Gardner, 2017)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from bater.detectors.method import Method
from bater.detectors.neighbours import Space, embedding
from bater.features.embedding import Embedding
from bater.features.sampler import References, Sample
from bater.features.summaries import Probe, Summary
from bater.networks.ensemble import Ensemble
from bater.settings import FeatureSettings, SampleSettings

# In units of the references' spread. The least acts like a nearest neighbour, the greatest like a mean.
BANDWIDTHS = (0.2, 0.02, 0.05, 0.1, 0.5, 1.0)
LEAST_VARIANCE = 1e-30


@dataclass(frozen=True)
class Uncertainty(Probe):
    """The variance of the softmax over the passes, summed over the classes."""

    kind = "uncertainty"

    def __call__(self, images: torch.Tensor, ensemble: Ensemble, logits: torch.Tensor) -> torch.Tensor:
        # In float32 a confident prediction is exactly 1, or one rounding step from it.
        return logits.double().softmax(2).var(0, correction=0).sum(1, keepdim=True).float()


class KernelDensity(Method):
    """The kernel density of one late layer under the predicted class, and the variance over the passes.

    `rarity` is -log mean exp(-d^2 / 2 h^2) over the references of the predicted class, at distances d. The
    bandwidth h is tuned. Unlike in the paper, the passes are the network's weight draws and not 50 dropout
    masks, so with one pass the uncertainty is 0. The regression gets the uncertainty's logarithm too, and
    either of the two layers before the last hidden one may be chosen in that layer's place.
    """

    layer_choice = "one"

    @staticmethod
    def wanted_layers(candidates: Mapping[str, int]) -> list[str]:
        return list(candidates)[-4:-1] or list(candidates)

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        return [*(Embedding(layer) for layer in layers), Uncertainty()]

    @classmethod
    def reference_summaries(cls, layers: Sequence[str], settings: SampleSettings) -> list[Summary]:
        return [Embedding(layer) for layer in layers]

    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None:
        self.labels = references.labels
        self.spaces = {layer: Space(embedding(references, layer)) for layer in layers}

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        own = self.labels == sample.predicted[:, None]
        log_count = own.sum(1).float().log()
        features = {}
        for layer, space in self.spaces.items():
            squares = space(embedding(sample, layer)).square().masked_fill(~own, torch.inf)
            for bandwidth in BANDWIDTHS:
                log_sum = (squares / (-2 * bandwidth**2)).logsumexp(1)
                features[f"{layer}/rarity@h={bandwidth}"] = log_count - log_sum
        variance = sample.summaries[Uncertainty().column][:, 0]
        return features | {"/uncertainty": variance, "/log_uncertainty": (variance + LEAST_VARIANCE).log()}


METHOD = KernelDensity
