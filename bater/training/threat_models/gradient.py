"""Channels that attack the network by its gradient."""

import torch

from bater.attacks.pgd import Budget, Objective, ascend, odds_against, slope
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import NoisyThreatModel, Predictor


class GradientThreatModel(NoisyThreatModel):
    """Without the label, it attacks the class that the network predicts for the clean image."""

    def __init__(self, settings: ThreatModelSettings) -> None:
        super().__init__(settings.noise)
        self.settings = settings

    def aim(self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor) -> Objective:
        if not self.settings.sees_label:
            with torch.no_grad():
                labels = predictor(images).argmax(1)
        return lambda point: odds_against(predictor(point).float(), labels)

    def budget(self, strength: float) -> Budget:
        return Budget(self.settings.norm, strength * self.settings.eps)


class OneStep(GradientThreatModel):
    """FGSM, or its L2 form."""

    def centres(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float
    ) -> torch.Tensor:
        change = self.budget(strength).steepest(slope(self.aim(predictor, images, labels), images))
        return (images + change).clamp(0, 1)


class ManyStep(GradientThreatModel):
    """PGD from a random start."""

    def centres(
        self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor, strength: float
    ) -> torch.Tensor:
        budget, objective = self.budget(strength), self.aim(predictor, images, labels)
        return ascend(objective, images, budget.random(images), budget, self.settings.steps)
