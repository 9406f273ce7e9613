"""What the threat models that follow the network's gradient share."""

import torch

from bater.attacks.ball import Ball
from bater.attacks.gradients import Objective
from bater.networks.margins import log_odds
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import NoisyThreatModel, Predictor


class GradientThreatModel(NoisyThreatModel):
    """A threat model that ascends `loss` within `ball`, and then adds Gaussian noise."""

    def __init__(self, settings: ThreatModelSettings) -> None:
        super().__init__(settings.noise)
        self.settings = settings

    def loss(self, predictor: Predictor, images: torch.Tensor, labels: torch.Tensor) -> Objective:
        """The log odds against the label, or without `sees_label` against the clean image's prediction."""
        if not self.settings.sees_label:
            with torch.no_grad():
                labels = predictor(images).argmax(1)
        return lambda point: -log_odds(predictor(point).float(), labels)

    def ball(self, images: torch.Tensor, strength: float) -> Ball:
        """The images that the attack may reach, with its budget scaled by `strength`."""
        return Ball(images, strength * self.settings.eps, norm=self.settings.norm)
