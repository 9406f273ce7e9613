"""A method for hardened networks, which reads the classifier's margin and no hidden layer."""

from collections.abc import Mapping, Sequence

import torch

from bater.detectors.method import Method
from bater.features.sampler import References, Sample
from bater.features.summaries import Probe, Summary
from bater.networks.margins import margin
from bater.settings import FeatureSettings, SampleSettings


class Margin(Method):
    """One feature, the negative margin (`doubt`): the second highest log probability less the highest.

    An attack that fools a hardened network has little budget left to make it confident. On any other network
    PGD leaves a huge margin, and this detector is of no use.
    """

    layer_choice = "all"

    @staticmethod
    def wanted_layers(candidates: Mapping[str, int]) -> list[str]:
        return list(candidates)[-1:]

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        return []

    def __init__(self, references: References, layers: Sequence[str], settings: FeatureSettings) -> None:
        pass

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        return {"/doubt": -margin(sample.log_probabilities)}


METHOD = Margin
