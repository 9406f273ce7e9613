"""For a served model on photos, at little extra cost: textures, and a second network's opinion."""

from collections.abc import Mapping, Sequence

import torch
from torch.nn.functional import cosine_similarity

from bater.detectors.method import Method
from bater.detectors.textures import end_of_first_block, texture_features
from bater.features.agreement import SecondLogits
from bater.features.sampler import References, Sample
from bater.features.summaries import Probe, Summary, Textures
from bater.features.wavelets import WaveletEnergies
from bater.networks.margins import margin
from bater.settings import FeatureSettings, SampleSettings

# Keeps each logarithm finite.
_LEAST = 1e-2


class PhotoFast(Method):
    """An attack is made for one network, and seldom gets the same wrong answer from another.

    The features are the prediction's own margin and the spread of its logits, the textures of an early layer
    and of the pixels, and `agreement_features` of the second network. None needs labels or class references.
    Comparing with a second network is the idea of PID (arXiv 2506.03765).
    """

    layer_choice = "all"

    @staticmethod
    def wanted_layers(candidates: Mapping[str, int]) -> list[str]:
        return [end_of_first_block(candidates)]

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        return [*map(Textures, layers), WaveletEnergies(), SecondLogits()]

    @classmethod
    def reference_summaries(cls, layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        return []

    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None:
        self.layers = layers

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        lead = margin(sample.log_probabilities)
        features = {
            # Both, so that a linear head can suspect a hair's margin, as C&W leaves, and a huge one too.
            "/doubt": -lead,
            "/log_doubt": -(lead + _LEAST).log(),
            "/logit_spread": (_centred(sample.log_probabilities).norm(dim=1) + _LEAST).log(),
        }
        if (second := sample.summaries[SecondLogits().column]).shape == sample.log_probabilities.shape:
            features |= agreement_features("second", sample, second)
        energies = sample.summaries[WaveletEnergies().column].unbind(1)
        features |= {f"/wavelet_{number}": each for number, each in enumerate(energies)}
        for layer in self.layers:
            deviations = sample.summaries[Textures(layer).column].chunk(3, 1)[1]
            features |= texture_features(sample, layer, _LEAST * deviations.mean(1, keepdim=True))
        return features


def agreement_features(name: str, sample: Sample, logits: torch.Tensor) -> dict[str, torch.Tensor]:
    """How far other `logits`, N x classes, are from the prediction. Higher is less agreement.

    `doubt` is the predicted class's negative margin in them, and `rank` the log of its smoothed rank.
    `change` is the log L1 distance between the probabilities, `angle` the log cosine distance between the
    centred logits, and `surprise` the log cross-entropy of the prediction under the other probabilities.
    """
    own, probabilities = sample.log_probabilities, logits.softmax(1)
    of_predicted = logits.gather(1, sample.predicted[:, None])
    measures = {
        "doubt": -margin(logits, sample.predicted),
        "rank": (logits - of_predicted).sigmoid().sum(1).log(),
        "change": ((probabilities - own.exp()).abs().sum(1) + _LEAST).log(),
        "angle": (1 - cosine_similarity(_centred(logits), _centred(own)) + _LEAST / 10).log(),
        "surprise": (_LEAST - (probabilities * own).sum(1)).log(),
    }
    return {f"/{name}_{what}": values for what, values in measures.items()}


def _centred(logits: torch.Tensor) -> torch.Tensor:
    return logits - logits.mean(1, keepdim=True)


METHOD = PhotoFast
