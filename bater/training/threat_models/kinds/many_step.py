"""The threat model that attacks each image by PGD from a random start."""

import torch

from bater.attacks.pgd import ascend
from bater.runtime.description import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import GradientThreatModel, Predictor


class ManyStep(GradientThreatModel):
    def centres(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float
    ) -> torch.Tensor:
        ball = self.ball(images, strength)
        return ascend(self.loss(predictor, images, labels), ball, ball.random(), self.settings.steps)


def build(settings: ThreatModelSettings, spec: NetworkSpec) -> ManyStep:
    return ManyStep(settings)
