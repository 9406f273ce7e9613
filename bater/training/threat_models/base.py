"""The base classes of threat models, which perturb the training images."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from bater.attacks.ball import Ball
from bater.attacks.gradients import Objective
from bater.models.margins import log_odds
from bater.settings.training import ThreatModelSettings

# Images -> logits, under one draw of the weights.
Predictor = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Component:
    """One Gaussian of a mixture: with probability `share`, image i is received as N(centres[i], noise^2)."""

    share: float
    centres: torch.Tensor
    noise: float


class ThreatModel(nn.Module, ABC):
    """A distribution over perturbed copies of an image. Any parameters are trained to maximise the loss."""

    @abstractmethod
    def forward(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float = 1.0
    ) -> torch.Tensor:
        """Draw a perturbed copy in [0, 1] of each image. `strength` scales the budget and the noise."""

    @abstractmethod
    def components(self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor) -> list[Component]:
        """Return the density of the perturbed copies as a mixture of Gaussians, before pixels are clipped.

        A centre that is itself random is drawn once.
        """


class NoisyThreatModel(ThreatModel):
    """A threat model that adds Gaussian noise to the images that `centres` returns."""

    def __init__(self, noise: float) -> None:
        super().__init__()
        self.noise = noise

    def centres(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float
    ) -> torch.Tensor:
        """Return the images before the noise: the clean ones, unless a subclass attacks them."""
        return images

    def forward(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float = 1.0
    ) -> torch.Tensor:
        centres = self.centres(predictor, images, labels, strength)
        if not self.noise:
            return centres
        return (centres + strength * self.noise * torch.randn_like(centres)).clamp(0, 1)

    def components(self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor) -> list[Component]:
        return [Component(1.0, self.centres(predictor, images, labels, 1.0), self.noise)]


class GradientThreatModel(NoisyThreatModel):
    """A threat model that ascends `loss` within `ball`, and then adds Gaussian noise."""

    def __init__(self, settings: ThreatModelSettings) -> None:
        super().__init__(settings.noise)
        self.settings = settings

    def loss(self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor) -> Objective:
        """Return the loss to maximise: log odds against the label, or without `sees_label` the prediction."""
        if not self.settings.sees_label:
            with torch.no_grad():
                labels = predictor(images).argmax(1)
        return lambda point: -log_odds(predictor(point).float(), labels)

    def ball(self, images: torch.Tensor, strength: float) -> Ball:
        """Return the set of images that the attack may reach, with its budget scaled by `strength`."""
        return Ball(images, strength * self.settings.eps, norm=self.settings.norm)
