"""The model that an attacker differentiates."""

from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from bater.attacks import memory
from bater.attacks.preprocessing import behind_preprocessing
from bater.attacks.rounding import through_8_bits
from bater.networks.bayesian import BayesianNetwork
from bater.networks.ensemble import log_predictive


class AttackTarget(nn.Module):
    """Computes log predictive probabilities over `draws` fresh weight draws, and so averages gradients.

    Foolbox's own wrapper averages logits, which is not the prediction that is deployed. A network that is
    deployed unchanged is attacked as it is, with no noise. A served one takes original photos.
    With `sees_8_bits` the images are rounded first.

    Where the graphs of all draws would not fit in memory, the backward pass rebuilds one at a time.
    """

    def __init__(self, network: BayesianNetwork, draws: int, sees_8_bits: bool = False) -> None:
        super().__init__()
        spec = network.spec
        predictor = network if spec.mode == "bayesian" else network.classifier
        self.predictor = behind_preprocessing(predictor, spec.preprocessing)
        self.draws = draws if spec.mode == "bayesian" else 1
        self.sees_8_bits = sees_8_bits
        self.eval()
        self.graph_bytes = 0
        if self.draws > 1:
            self.graph_bytes = self.draws * memory.graph_bytes(network.classifier, spec.shape, network.device)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.sees_8_bits:
            images = through_8_bits(images)
        predict = self.predictor.__call__
        if images.requires_grad and len(images) * self.graph_bytes > memory.BATCH_BYTES:
            # It restores the random state, so the backward pass draws the same weights again.
            predict = partial(checkpoint, self.predictor, use_reentrant=False)
        return log_predictive(torch.stack([predict(images) for _ in range(self.draws)]))
