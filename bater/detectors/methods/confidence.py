"""The rejection rule of confidence-calibrated adversarial training (Stutz, Hein and Schiele, 2020)."""

import torch

from bater.detectors.methods.margin import Margin
from bater.features.sampler import Sample
from bater.networks.margins import log_odds


class Confidence(Margin):
    """One feature, the log odds against the predicted class. It ranks images as their confidence does."""

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        return {"/odds_against": -log_odds(sample.log_probabilities, sample.predicted)}


METHOD = Confidence
