"""The model that an attacker differentiates."""

from itertools import islice

import torch
from torch import nn

from bater.attacks.preprocessing import behind_preprocessing
from bater.attacks.rounding import through_8_bits
from bater.attacks.standard.sequential import is_usable, sequential_logits
from bater.networks.bayesian import BayesianNetwork
from bater.networks.ensemble import log_predictive


class AttackTarget(nn.Module):
    """Log predictive probabilities over `draws` fresh weight draws, so gradients are averaged over them.

    Foolbox's own wrapper averages logits, which is not the prediction that is deployed. A network that is
    deployed unchanged is attacked as it is, with no noise. A served one takes original photos.
    With `sees_8_bits` the images are rounded first.
    `hinge_loss` tells that the attack's loss is flat for an image that is already misclassified.
    """

    def __init__(
        self, network: BayesianNetwork, draws: int, sees_8_bits: bool = False, hinge_loss: bool = False
    ) -> None:
        super().__init__()
        predictor = network if network.spec.mode == "bayesian" else network.classifier
        self.predictor = behind_preprocessing(predictor, network.spec.preprocessing)
        self.draws = draws if network.spec.mode == "bayesian" else 1
        self.sees_8_bits = sees_8_bits
        self.network = network
        self.eval()
        self.own_backward = self.predictor is predictor and is_usable(network.classifier, hinge_loss)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.sees_8_bits:
            images = through_8_bits(images)
        return log_predictive(torch.stack(self._logits(images)))

    def _logits(self, images: torch.Tensor) -> list[torch.Tensor]:
        network = self.network
        if not (images.requires_grad and self.own_backward):
            return [self.predictor(images) for _ in range(self.draws)]
        weights = islice(network.draws(), self.draws) if self.predictor is network else [{}]
        return [sequential_logits(network.classifier, drawn, images) for drawn in weights]
