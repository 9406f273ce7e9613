"""What the detector says of a batch, in the terms that the attacks step on."""

from dataclasses import dataclass

import numpy as np
import torch

from bater.detectors.calibration import Calibration
from bater.networks.margins import margin


@dataclass(frozen=True)
class Judgement:
    """A batch of images, with the log probabilities and the score that the detector gives each."""

    images: torch.Tensor
    log_probabilities: torch.Tensor
    score: torch.Tensor

    def log_probability(self, classes: torch.Tensor) -> torch.Tensor:
        return self.log_probabilities.gather(1, classes[:, None])[:, 0]

    def margin(self, classes: torch.Tensor) -> torch.Tensor:
        """Each class's log probability less the highest other one. It is positive for the prediction."""
        return margin(self.log_probabilities, classes)

    @property
    def finite_score(self) -> torch.Tensor:
        """The detached score. NaN and infinity raise the alarm, so they become the highest float."""
        highest = torch.finfo(self.score.dtype).max
        return self.score.detach().nan_to_num(highest, highest, highest)


def score_unit(calibration: Calibration) -> float:
    """The mean distance of clean scores from the threshold. Dividing by it removes a score's scale."""
    return float(np.abs(calibration.scores - calibration.threshold).mean()) or 1.0
