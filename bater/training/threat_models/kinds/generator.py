"""A threat model that learns its attack."""

import torch
from torch import nn

from bater.attacks.ball import Ball
from bater.runtime.description import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import NoisyThreatModel, Predictor

_FILTERS = 8


class Generator(NoisyThreatModel):
    """Computes the perturbation with a small CNN, from the image, random noise and maybe the label."""

    def __init__(self, settings: ThreatModelSettings, channels: int, classes: int) -> None:
        super().__init__(settings.noise)
        self.settings = settings
        self.first = nn.Conv2d(channels + 1, _FILTERS, 5, padding=2)
        self.of_label = nn.Embedding(classes, _FILTERS) if settings.sees_label else None
        self.rest = nn.Sequential(
            nn.LeakyReLU(0.2),
            nn.Conv2d(_FILTERS, _FILTERS, 3, padding=3, dilation=3),
            nn.LeakyReLU(0.2),
            nn.Conv2d(_FILTERS, channels, 3, padding=1),
            nn.Tanh(),
        )

    def centres(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float
    ) -> torch.Tensor:
        hidden = self.first(torch.cat([2 * images - 1, torch.randn_like(images[:, :1])], 1))
        if self.of_label is not None:
            hidden = hidden + self.of_label(labels)[..., None, None]
        ball = Ball(images, strength * self.settings.eps, norm=self.settings.norm)
        return ball.project(images + ball.eps * self.rest(hidden).float())


def build(settings: ThreatModelSettings, spec: NetworkSpec) -> Generator:
    return Generator(settings, spec.shape[0], len(spec.classes))
