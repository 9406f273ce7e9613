"""The threat model that attacks each image by one gradient step: FGSM, or its L2 form."""

import torch

from bater.attacks.gradients import gradient_at
from bater.runtime.description import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import GradientThreatModel, Predictor


class OneStep(GradientThreatModel):
    def start(self, images: torch.Tensor, strength: float) -> torch.Tensor:
        """Return the point from which the one-step attack starts, which here is the clean images."""
        return images

    def centres(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float
    ) -> torch.Tensor:
        ball, start = self.ball(images, strength), self.start(images, strength)
        gradients = gradient_at(self.loss(predictor, images, labels), start)
        return (start + ball.eps * ball.steepest(gradients)).clamp(0, 1)


def build(settings: ThreatModelSettings, spec: NetworkSpec) -> OneStep:
    return OneStep(settings)
