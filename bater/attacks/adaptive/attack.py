"""What an adaptive attack is given, and what it must provide."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch

from bater.attacks.ball import Ball
from bater.attacks.gradients import PerImage, per_image
from bater.attacks.preprocessing import DifferentiablePreprocessing, resized_like
from bater.data.store import FIT, ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.models.margins import margin
from bater.models.tensors import Images, to_unit_range
from bater.runtime.calibration import Calibration
from bater.settings import AdaptiveSettings, Preprocessing

_MOST_IMAGES = 2000
_MOST_BYTES = 256 << 20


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


@dataclass(frozen=True)
class Guides:
    images: torch.Tensor
    labels: torch.Tensor

    @classmethod
    def from_fitting_split(cls, detector: DefendedClassifier, clean: ImageTable) -> Self:
        """Those that are classified correctly and not flagged."""
        fitting = clean.column("side") == FIT
        most = max(1, min(_MOST_IMAGES, _MOST_BYTES // (4 * math.prod(clean.info.shape))))
        rows = next(clean.batches(most, fitting, files=False), clean.file.schema_arrow.empty_table())
        pixels, labels = clean.pixels(rows), rows["label"].to_numpy().astype(np.int64)
        verdicts = detector.scan(pixels)
        accepted, device = (verdicts.label == labels) & ~verdicts.flagged, detector.device
        return cls(to_unit_range(pixels[accepted], device), torch.from_numpy(labels[accepted]).to(device))

    def distances(self, ball: Ball) -> torch.Tensor:
        """N x guides: how far each guide lies outside each image's ball, summed over its pixels."""
        # A served model's guides are its inputs, which are smaller than the photos under attack.
        low, high = (resized_like(bound, self.images).flatten(1) for bound in (ball.low, ball.high))
        guides = self.images.flatten(1)
        both = torch.cdist(low, guides, p=1) + torch.cdist(high, guides, p=1)
        return (both - (high - low).sum(1, keepdim=True)) / 2

    def near(self, ball: Ball, classes: torch.Tensor, among: int) -> torch.Tensor:
        """For each image, one of the `among` nearest guides of its given class. With none, a random point."""
        if not len(self.images):
            return ball.random()
        other = self.labels != classes[:, None]
        order = self.distances(ball).masked_fill(other, torch.inf).argsort(dim=1, stable=True)
        choices = (~other).sum(1).clamp(max=among)
        place = (torch.rand(len(classes), device=classes.device) * choices).long()
        found = resized_like(self.images[order.gather(1, place[:, None])[:, 0]], ball.clean)
        return torch.where(per_image(choices > 0), found, ball.random())


class OnOriginals(DefendedClassifier):
    """Takes photos of any one size, and gives the verdicts that their 8-bit files would get."""

    def __init__(self, detector: DefendedClassifier, preprocessing: Preprocessing) -> None:
        self.detector, self.calibration = detector, detector.calibration
        self.preprocess = DifferentiablePreprocessing(preprocessing)

    @property
    def classes(self) -> list[str]:
        return self.detector.classes

    @property
    def device(self) -> torch.device:
        return self.detector.device

    def judge(self, images: Images) -> tuple[torch.Tensor, torch.Tensor]:
        return self.detector.judge(self.preprocess(to_unit_range(images, self.device)))

    def observe(self, images: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        return self.detector.observe(self.preprocess(images))


def as_attacked(detector: DefendedClassifier, clean: ImageTable) -> DefendedClassifier:
    """The detector for the images that the runner hands to an attack on this table."""
    preprocessing = clean.info.preprocessing
    return detector if preprocessing is None else OnOriginals(detector, preprocessing)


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
