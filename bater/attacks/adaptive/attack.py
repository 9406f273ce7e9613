"""What an attack is given, and what it must provide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch

from bater.attacks.adaptive.guides import Guides
from bater.attacks.adaptive.judgement import Judgement
from bater.attacks.ball import Ball
from bater.attacks.batch import PerImage
from bater.detectors.defended import DefendedClassifier
from bater.settings import AdaptiveSettings


@dataclass(frozen=True)
class Attacker:
    detector: DefendedClassifier
    guides: Guides
    settings: AdaptiveSettings


class Goal(PerImage):
    """The images to attack. `rivals` holds each one's wrong classes, the most probable first."""

    def __init__(self, ball: Ball, labels: torch.Tensor, log_probabilities: torch.Tensor) -> None:
        self.ball = ball
        self.labels = labels
        order = log_probabilities.scatter(1, labels[:, None], -torch.inf).argsort(dim=1, descending=True)
        self.rivals = order[:, :-1]


class Attack(PerImage, ABC):
    """One run on one batch. `search` projects, rounds and judges `point`, and drops the images that evade."""

    # Whether `step` differentiates the judgement.
    needs_gradients: ClassVar[bool] = True
    point: torch.Tensor

    def __init__(self, attacker: Attacker, goal: Goal, run: int) -> None:
        self.attacker = attacker
        self.goal = goal
        self.run = run
        # Which class is easiest to hide in differs by image, so each run takes the next.
        self.target = goal.rivals[:, run % goal.rivals.shape[1]]

    def guide(self) -> torch.Tensor:
        """A clean image of the target class. Later runs choose more widely, so as not to repeat a start."""
        return self.attacker.guides.near(self.goal.ball, self.target, among=self.run + 1)

    @staticmethod
    def length(settings: AdaptiveSettings) -> int:
        """How many images one run may have judged for each clean one."""
        return settings.steps

    @abstractmethod
    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        """The next point. `seen` is of the present one as stored, and `progress` runs from 0 to 1."""
