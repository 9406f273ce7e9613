"""What every threat model p(received | clean, weights) provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

# Images -> logits, under one draw of the weights.
Predictor = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Component:
    """One Gaussian of a mixture: with probability `share`, image i is received as N(centres[i], noise^2)."""

    share: float
    centres: torch.Tensor
    noise: float


class ThreatModel(nn.Module, ABC):
    """A distribution over received images. Its parameters, if any, are trained to maximise the loss."""

    @abstractmethod
    def forward(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float = 1.0
    ) -> torch.Tensor:
        """One received image in [0, 1] for each clean one. `strength` scales the budget and the noise."""

    @abstractmethod
    def components(self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor) -> list[Component]:
        """The received images' density as a mixture of Gaussians, before pixels are clipped.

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
        """The images before the noise: the clean ones, unless a subclass attacks them."""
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
