"""A defence's predictive distribution: a mixture over weight draws."""

import math
from abc import ABC, abstractmethod

import torch
from torch import nn

from bater.networks.ensemble import Ensemble
from bater.networks.uncertainty import entropy_parts


class Predictive(nn.Module, ABC):
    """Images in [0, 1] -> log predictive probabilities. It is differentiable, and fits Foolbox."""

    @abstractmethod
    def draws(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each draw's log probabilities, draws x N x classes, and its log share of them, draws x N."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        log_probabilities, log_shares = self.draws(images)
        return (log_shares[..., None] + log_probabilities).logsumexp(0).to(images.dtype)

    def entropy_parts(self, images: torch.Tensor) -> torch.Tensor:
        return entropy_parts(*self.draws(images))

    def surfaces(self) -> list["Predictive"]:
        """What an attacker should try. All give the same outputs, and they differ in their gradients."""
        return [self]


class Plain(Predictive):
    """The network on the image as it is received."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble
        self.eval()

    def draws(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        each = self.ensemble.logits(images).double().log_softmax(2)
        return each, torch.full_like(each[..., 0], -math.log(len(each)))
