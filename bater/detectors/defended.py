"""A classifier with an alarm: all that a user, or an attacker, needs of one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch

from bater.data.arrays import Images
from bater.detectors.calibration import Calibration


@dataclass(frozen=True)
class Verdicts:
    """NumPy arrays with one entry an image."""

    label: np.ndarray
    class_name: np.ndarray
    confidence: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    flagged: np.ndarray

    def __len__(self) -> int:
        return len(self.label)


class DefendedClassifier(ABC):
    calibration: Calibration

    @property
    @abstractmethod
    def classes(self) -> list[str]: ...

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @abstractmethod
    def judge(self, images: Images) -> tuple[torch.Tensor, torch.Tensor]:
        """The log probabilities and the scores, for the cost of one. Both are differentiable."""

    def observe(self, images: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """The log probabilities, and the outputs of the layers that the score reads."""
        return self.judge(images)[0], {}

    def score(self, images: Images) -> torch.Tensor:
        """Higher is more suspect. Differentiable in the images."""
        return self.judge(images)[1]

    @torch.no_grad()
    def scan(self, images: Images) -> Verdicts:
        log_probabilities, scores = self.judge(images)
        log_confidence, label, score = (each.cpu().numpy() for each in (*log_probabilities.max(1), scores))
        return Verdicts(
            label=label,
            class_name=np.array(self.classes, object)[label],
            confidence=np.exp(log_confidence),
            score=score,
            p_value=self.calibration.p_values(score),
            flagged=self.calibration.flagged(score),
        )
