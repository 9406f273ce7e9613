"""For a served model on photos: textures, a second network's opinion, and that of the Bayesian passes."""

from collections.abc import Sequence

import torch

from bater.detectors.methods.photo_fast import PhotoFast, agreement_features
from bater.features.agreement import TransformedPasses
from bater.features.sampler import Sample
from bater.features.summaries import Probe, Summary
from bater.settings import SampleSettings


class Photo(PhotoFast):
    """An attack is made for exact weights and exact pixels, so each pass changes both.

    It has the features of `photo_fast`, and `agreement_features` for each pass on its transformed copy.
    """

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        return [*PhotoFast.summaries(layers, settings), TransformedPasses()]

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        features, classes = super().features(sample), sample.log_probabilities.shape[1]
        for number, logits in enumerate(sample.summaries[TransformedPasses().column].split(classes, 1), 1):
            features |= agreement_features(f"pass{number}", sample, logits)
        return features


METHOD = Photo
