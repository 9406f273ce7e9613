"""What the detector says of a batch, in the terms that the attacks step on."""

from dataclasses import dataclass

import numpy as np
import torch

from bater.core.gradients import gradient
from bater.detectors.calibration import Calibration

__all__ = ["Judgement", "gradient", "score_unit"]


@dataclass(frozen=True)
class Judgement:
    images: torch.Tensor
    log_probabilities: torch.Tensor
    score: torch.Tensor

    def of(self, classes: torch.Tensor) -> torch.Tensor:
        return self.log_probabilities.gather(1, classes[:, None])[:, 0]

    def lead(self, classes: torch.Tensor) -> torch.Tensor:
        """Each class's log probability less the highest other one. It is positive for the prediction."""
        return self.of(classes) - self.log_probabilities.scatter(1, classes[:, None], -torch.inf).amax(1)

    @property
    def suspicion(self) -> torch.Tensor:
        """The score, to compare by. One that is not a finite number raises the alarm, so it ranks highest."""
        highest = torch.finfo(self.score.dtype).max
        return self.score.detach().nan_to_num(highest, highest, highest)


def score_unit(calibration: Calibration) -> float:
    """How much clean scores vary. Measured in this, a score has no scale of its own."""
    return float(np.abs(calibration.scores - calibration.threshold).mean()) or 1.0
