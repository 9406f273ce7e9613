"""The interface of a classifier with a detector, as users and attacks see it."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from bater.models.tensors import Images
from bater.runtime.calibration import Calibration
from bater.runtime.scanning import Assessment, scan_readings
from bater.runtime.task import SINGLE_LABEL
from bater.runtime.verdicts import Verdicts


class DefendedClassifier(ABC):
    """A classifier with a calibrated detection score. `scan` and `score` call a subclass's `judge`."""

    calibration: Calibration
    task = SINGLE_LABEL

    @property
    @abstractmethod
    def classes(self) -> list[str]:
        """The class names, in the order of the labels."""

    @property
    @abstractmethod
    def device(self) -> torch.device:
        """The device that the networks run on."""

    @abstractmethod
    def judge(self, images: Images) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the log probabilities, N x classes, and the N scores. Both are differentiable."""

    @property
    def alarms(self) -> list[str]:
        """The names of the alarms, which `Verdicts.reason` gives."""
        return ["alarm"]

    def alarm_scores(self, images: Images) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the log probabilities, N x classes, and each alarm's score, N x alarms."""
        log_probabilities, scores = self.judge(images)
        return log_probabilities, scores[:, None]

    def observe(self, images: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """Compute the log probabilities, and the outputs of the layers that the score reads."""
        return self.judge(images)[0], {}

    def score(self, images: Images) -> torch.Tensor:
        """Compute the detection score of each image. Higher is more suspect.

        Args:
            images: A tensor or NumPy array, N x C x H x W, of uint8 or of floats in [0, 1].

        Returns:
            The scores, a float32 tensor of shape (N,) on `device`. Gradients flow back to a float tensor
            of images, so an attack can optimise against the score.

        Raises:
            InputError: The images have the wrong type, shape or dtype, or hold floats outside [0, 1].

        Example:
            ```python
            images = torch.rand(8, *detector.shape, requires_grad=True)
            (gradient,) = torch.autograd.grad(detector.score(images).sum(), images)
            ```
        """
        return self.judge(images)[1]

    @torch.no_grad()
    def scan(self, images: Images) -> Verdicts:
        """Classify each image, and flag those that look adversarial.

        An image's verdict does not depend on the other images in the batch, up to float rounding.
        No gradients are recorded. Where `read` found several readings of a file, the score is the highest of
        theirs, so that any can flag it. For several frames it is then lowered, to keep the false positive
        rate for the whole file. The label is that of the first.

        Args:
            images: A tensor or NumPy array, N x C x H x W, of uint8 or of floats in [0, 1]. N may be 0.

        Returns:
            The label, class name, confidence, score, p-value, flag, reason, frame and probabilities of each.

        Raises:
            InputError: The images have the wrong type, shape or dtype, or hold floats outside [0, 1].

        Example:
            ```python
            verdicts = detector.scan(detector.read(["a.png", "b.jpg"]))
            print(verdicts.class_name[~verdicts.flagged])
            ```
        """
        return scan_readings(self._assessment, images, self.calibration, self.alarms, self.classes)

    def _assess(self, images: Images) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Compute the results of `alarm_scores`, and `Verdicts.probabilities`."""
        log_probabilities, scores = self.alarm_scores(images)
        return log_probabilities, scores, log_probabilities.exp()

    def _assessment(self, images: Images) -> Assessment:
        log_probabilities, scores, probabilities = self._assess(images)
        log_confidence, label = log_probabilities.max(1)
        arrays = [each.cpu().numpy() for each in (label, log_confidence, scores.float(), probabilities)]
        return Assessment(arrays[0], np.exp(arrays[1]), *arrays[2:])
