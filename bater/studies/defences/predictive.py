"""The base class of a defence's predictive distribution, and a detector that flags its thin margins."""

import math
from abc import ABC, abstractmethod

import torch
from torch import nn

from bater.attacks.gradients import Objective
from bater.data.store import CALIBRATION, ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.models.margins import entropy_parts, margin
from bater.models.model import Model
from bater.models.tensors import Images, to_unit_range
from bater.runtime.calibration import Calibration
from bater.runtime.task import SINGLE_LABEL

_BATCH = 128


def first_images(
    table: ImageTable, split: str, count: int, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a split's first `count` images and their labels. Tables are shuffled, so they are random."""
    rows = next(table.batches(count, table.first(split, count)))
    return to_unit_range(table.pixels(rows), device), torch.tensor(rows["label"].to_numpy(), device=device)


class Predictive(nn.Module, ABC):
    """A differentiable map from images in [0, 1] to log predictive probabilities. Foolbox can wrap it."""

    task = SINGLE_LABEL

    @abstractmethod
    def draws(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each draw's log probabilities, draws x N x classes, and log mixture weights, draws x N."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        log_probabilities, log_shares = self.draws(images)
        return (log_shares[..., None] + log_probabilities).logsumexp(0).to(images.dtype)

    def entropy_parts(self, images: torch.Tensor) -> torch.Tensor:
        """Compute each image's expected entropy and mutual information, N x 2, which sum to its entropy."""
        return entropy_parts(*self.draws(images))

    def surfaces(self) -> list["Predictive"]:
        """Return the versions of this model to attack. They give the same outputs, but other gradients."""
        return [self]

    def objectives(self, labels: torch.Tensor) -> list[Objective]:
        """Return further losses, specific to this defence, that an attacker can maximise to fool it."""
        return []


class Plain(Predictive):
    """Predicts with the network on the image as it is received, with equal weight on each draw."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.task = model, model.task
        self.eval()

    def draws(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        each = self.model.logits(images).double().log_softmax(2)
        return each, torch.full_like(each[..., 0], -math.log(len(each)))


class MarginAlarm(DefendedClassifier):
    """Flags the images whose two likeliest classes lie closest, at a false-alarm rate of `fpr`."""

    def __init__(self, predictive: Predictive, clean: ImageTable, fpr: float, device: torch.device) -> None:
        self.predictive, self.task = predictive, predictive.task
        self._classes, self._device = clean.info.classes, device
        with torch.no_grad():
            scores = [
                self.score(clean.pixels(rows)) for rows in clean.batches(_BATCH, clean.first(CALIBRATION))
            ]
        self.calibration = Calibration(torch.cat(scores).cpu().numpy(), fpr)

    @property
    def classes(self) -> list[str]:
        return self._classes

    @property
    def device(self) -> torch.device:
        return self._device

    def judge(self, images: Images) -> tuple[torch.Tensor, torch.Tensor]:
        batches = to_unit_range(images, self.device).split(_BATCH)
        log_probabilities = torch.cat([self.predictive(batch) for batch in batches])
        return log_probabilities, -margin(log_probabilities)
