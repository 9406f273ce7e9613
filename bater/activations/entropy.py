"""The predictive entropy over the passes, in its two parts."""

from dataclasses import dataclass

import torch

from bater.activations.summaries import Probe
from bater.networks.ensemble import Ensemble, log_predictive


@dataclass(frozen=True)
class EntropyParts(Probe):
    """The passes' mean entropy, then the mutual information: what their disagreement adds to that."""

    kind = "entropy"

    def __call__(self, images: torch.Tensor, ensemble: Ensemble, logits: torch.Tensor) -> torch.Tensor:
        logits = logits.double()  # the second part is a small difference
        expected = _entropy(logits.log_softmax(2)).mean(0)
        information = (_entropy(log_predictive(logits)) - expected).clamp(min=0)
        return torch.stack([expected, information], 1).float()


def _entropy(log_probabilities: torch.Tensor) -> torch.Tensor:
    return -(log_probabilities.exp() * log_probabilities).sum(-1)
