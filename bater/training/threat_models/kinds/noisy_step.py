"""N-FGSM (de Jorge et al. 2022): noise of twice the budget, then one step, with no projection.

Plain FGSM training collapses, as the network learns to hide its gradient. The wide noise prevents that.
"""

import torch

from bater.runtime.description import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.kinds.one_step import OneStep

_NOISE_IN_BUDGETS = 2


class NoisyStep(OneStep):
    def start(self, images: torch.Tensor, strength: float) -> torch.Tensor:
        return self.ball(images, _NOISE_IN_BUDGETS * strength).random()


def build(settings: ThreatModelSettings, spec: NetworkSpec) -> NoisyStep:
    return NoisyStep(settings)
