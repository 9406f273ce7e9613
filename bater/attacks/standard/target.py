"""The model that an attacker differentiates."""

from itertools import islice

import torch
from torch import nn

from bater.attacks.standard.chain import chain_logits, is_chain
from bater.networks.bayesian import BayesianNetwork
from bater.networks.ensemble import log_predictive


def to_8_bits(images: torch.Tensor) -> torch.Tensor:
    return (images * 255).round() / 255


def through_8_bits(images: torch.Tensor) -> torch.Tensor:
    """Rounded on the way in only: the gradient passes straight through."""
    return to_8_bits(images.detach()) + (images - images.detach())


class AttackTarget(nn.Module):
    """Log predictive probabilities over fresh weight draws, so gradients are averaged over them.

    Foolbox's own wrapper averages logits, which is not the rule that is deployed. A network that is
    deployed unchanged is attacked as it is, with no noise.
    """

    def __init__(self, network: BayesianNetwork, draws: int, sees_8_bits: bool = False) -> None:
        super().__init__()
        self.predictor = network if network.spec.mode == "bayesian" else network.classifier
        self.draws = draws if network.spec.mode == "bayesian" else 1
        self.sees_8_bits = sees_8_bits
        self.network = network
        self.eval()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.sees_8_bits:
            images = through_8_bits(images)
        return log_predictive(torch.stack(self._logits(images)))

    def _logits(self, images: torch.Tensor) -> list[torch.Tensor]:
        network = self.network
        if not (images.requires_grad and is_chain(network.classifier)):
            return [self.predictor(images) for _ in range(self.draws)]
        weights = islice(network.draws(), self.draws) if self.predictor is network else [{}]
        return [chain_logits(network.classifier, drawn, images) for drawn in weights]
