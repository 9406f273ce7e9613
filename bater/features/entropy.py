"""The predictive entropy over the passes, in its two parts."""

from dataclasses import dataclass

import torch

from bater.features.summaries import Probe
from bater.networks.ensemble import Ensemble
from bater.networks.uncertainty import entropy_parts


@dataclass(frozen=True)
class EntropyParts(Probe):
    """The passes' mean entropy, then the mutual information: what their disagreement adds to that."""

    kind = "entropy"

    def __call__(self, images: torch.Tensor, ensemble: Ensemble, logits: torch.Tensor) -> torch.Tensor:
        return entropy_parts(logits).float()
