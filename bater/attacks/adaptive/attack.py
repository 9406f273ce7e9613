"""`Attack`, the base class of adaptive attacks, and the types of what such an attack is given."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch

from bater.attacks.adaptive.witness_alone import WitnessAlone
from bater.attacks.ball import Ball
from bater.attacks.gradients import PerImage, per_image
from bater.attacks.preprocessing import DifferentiablePreprocessing, resized_like
from bater.data.store import FIT, ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.detectors.detector import Detector
from bater.models.tensors import Images, to_unit_range
from bater.runtime.calibration import Calibration
from bater.runtime.task import SINGLE_LABEL, Task
from bater.settings import AdaptiveSettings, Preprocessing

_MOST_IMAGES = 2000
_MOST_BYTES = 256 << 20


@dataclass(frozen=True)
class Judgement:
    """Holds a batch of images, with the log probabilities and the score that the detector gives each."""

    images: torch.Tensor
    log_probabilities: torch.Tensor
    score: torch.Tensor
    task: Task

    @classmethod
    def of(cls, detector: DefendedClassifier, images: torch.Tensor) -> Self:
        """Run the detector on the images."""
        return cls(images, *detector.judge(images), detector.task)

    def log_probability(self, classes: torch.Tensor) -> torch.Tensor:
        return self.log_probabilities.gather(1, classes[:, None])[:, 0]

    def margin(self, labels: torch.Tensor) -> torch.Tensor:
        """Compute how far each image is from fooling the classifier. It is negative once it does."""
        return self.task.margin(self.log_probabilities, labels)

    @property
    def finite_score(self) -> torch.Tensor:
        """The detached score, with NaN and infinity, which are flagged, replaced by the highest float."""
        highest = torch.finfo(self.score.dtype).max
        return self.score.detach().nan_to_num(highest, highest, highest)


def score_unit(calibration: Calibration) -> float:
    """Return the mean distance of clean scores from the threshold, by which attacks divide a score."""
    return float(np.abs(calibration.judged - calibration.threshold).mean()) or 1.0


@dataclass(frozen=True)
class Guides:
    """Holds clean images that the detector accepts, which an attack imitates or starts near."""

    images: torch.Tensor
    labels: torch.Tensor

    @classmethod
    def from_fitting_split(cls, detector: DefendedClassifier, clean: ImageTable) -> Self:
        """Collect images of the fitting split that are classified correctly and not flagged."""
        fitting = clean.column("side") == FIT
        most = max(1, min(_MOST_IMAGES, _MOST_BYTES // (4 * math.prod(clean.info.shape))))
        rows = next(clean.batches(most, fitting, files=False), clean.file.schema_arrow.empty_table())
        pixels, labels = clean.pixels(rows), rows["label"].to_numpy().astype(np.int64)
        verdicts = detector.scan(pixels)
        accepted, device = ~SINGLE_LABEL.fooled(verdicts.label, labels) & ~verdicts.flagged, detector.device
        return cls(to_unit_range(pixels[accepted], device), torch.from_numpy(labels[accepted]).to(device))

    def distances(self, ball: Ball) -> torch.Tensor:
        """Compute the L1 distance from each image's ball to each guide, as N x guides."""
        # The guides are preprocessed, so they may be smaller than the original images under attack.
        low, high = (resized_like(bound, self.images).flatten(1) for bound in (ball.low, ball.high))
        guides = self.images.flatten(1)
        both = torch.cdist(low, guides, p=1) + torch.cdist(high, guides, p=1)
        return (both - (high - low).sum(1, keepdim=True)) / 2

    def near(self, ball: Ball, classes: torch.Tensor, among: int) -> torch.Tensor:
        """Draw for each ball one of the `among` nearest guides of its class, or a random point if none."""
        if not len(self.images):
            return ball.random()
        other = self.labels != classes[:, None]
        order = self.distances(ball).masked_fill(other, torch.inf).argsort(dim=1, stable=True)
        choices = (~other).sum(1).clamp(max=among)
        place = (torch.rand(len(classes), device=classes.device) * choices).long()
        found = resized_like(self.images[order.gather(1, place[:, None])[:, 0]], ball.clean)
        return torch.where(per_image(choices > 0), found, ball.random())


class OnOriginals(DefendedClassifier):
    """Wraps a detector so that it takes original images, and judges them as it would their 8-bit files."""

    def __init__(self, detector: DefendedClassifier, preprocessing: Preprocessing | None) -> None:
        self.detector, self.calibration, self.task = detector, detector.calibration, detector.task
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
    """Return the detector behind the table's preprocessing, and without a randomised witness's key."""
    if isinstance(detector, Detector) and detector.witness is not None:
        detector = detector.with_witness(detector.witness.for_attacker())
    return OnOriginals(detector, clean.info.preprocessing)


@dataclass(frozen=True)
class Attacker:
    """Holds what an adaptive attacker has: the detector, clean images to imitate, and the settings.

    `witness` and `without_witness` are the detector's two parts, if it has a witness. A `thorough` attacker
    also goes on with the images on which the witness alone held.
    """

    detector: DefendedClassifier
    guides: Guides
    settings: AdaptiveSettings
    witness: WitnessAlone | None = None
    without_witness: DefendedClassifier | None = None
    thorough: bool = False

    @property
    def other_alarms(self) -> DefendedClassifier:
        return self.without_witness or self.detector


class Goal(PerImage):
    """Holds the balls and labels under attack. `rivals` has each image's wrong classes, likeliest first."""

    def __init__(self, ball: Ball, labels: torch.Tensor, log_probabilities: torch.Tensor) -> None:
        self.ball = ball
        self.labels = labels
        order = log_probabilities.scatter(1, labels[:, None], -torch.inf).argsort(dim=1, descending=True)
        self.rivals = order[:, :-1]


class Attack(PerImage, ABC):
    """One run of an adaptive attack on one batch. A subclass sets the first `point` and defines `step`.

    `search` projects and rounds `point`, runs the detector on it, and drops the images that evade.
    """

    # Whether `step` differentiates the judgement.
    needs_gradients: ClassVar[bool] = True
    point: torch.Tensor
    # A mask of the images that are worth any steps, if not all are.
    hopeful: torch.Tensor | None = None

    def __init__(self, attacker: Attacker, goal: Goal, run: int) -> None:
        self.attacker = attacker
        self.goal = goal
        self.run = run
        # Which class is easiest to hide in differs by image, so each run takes the next.
        self.target = goal.rivals[:, run % goal.rivals.shape[1]]

    def guide(self) -> torch.Tensor:
        """Return a clean image of each target class. Later runs choose among more, to vary their start."""
        return self.attacker.guides.near(self.goal.ball, self.target, among=self.run + 1)

    @staticmethod
    def length(settings: AdaptiveSettings) -> int:
        """Return the number of steps in one run. Each step queries the detector once for each image."""
        return settings.steps

    def judge(self, images: torch.Tensor) -> Judgement:
        """Run the detector on the present points."""
        return Judgement.of(self.attacker.detector, images)

    @abstractmethod
    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        """Return the next point, given the detector's output for this one. `progress` runs from 0 to 1."""
