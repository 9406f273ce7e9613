"""A detector that answers by the votes of noisy copies, so that its answers can be certified."""

import secrets
from collections.abc import Iterator
from typing import NoReturn

import numpy as np
import torch

from bater.core.errors import InputError
from bater.data.arrays import Images, check_layout, to_unit_range
from bater.detectors.calibration import Calibration
from bater.detectors.deployed import Detector
from bater.detectors.folder import Description, Smoothing
from bater.detectors.regression import LogisticHead, Regression
from bater.detectors.voting import count_votes
from bater.networks.ensemble import Ensemble
from bater.settings import FeatureSettings, SampleSettings

_DISSENT = "/dissent"
_BATCH = 256


class SmoothedDetector(Detector):
    """The label is the class with the most votes, and the score is the share of votes for other classes.

    The certificate holds only for noise that the attacker cannot foresee. So each scan draws a new secret
    seed, unless `generator` is set, and two scans of one image may differ.
    """

    generator: torch.Generator | None = None

    def __init__(self, description: Description, classifier: Ensemble, calibration: Calibration) -> None:
        assert description.smoothing is not None
        self.description, self.classifier, self.calibration = description, classifier, calibration
        self.smoothing = description.smoothing

    @property
    def fewest_votes(self) -> int:
        """The fewest votes with which an answer goes unflagged."""
        votes = self.smoothing.votes
        return votes - round(self.calibration.threshold * votes)

    def votes(self, images: torch.Tensor, copies: int) -> torch.Tensor:
        """How many of each image's noisy copies get each class, N x classes."""
        generator = self.generator or torch.Generator().manual_seed(secrets.randbits(63))
        with torch.autocast(self.device.type, enabled=False):
            return count_votes(self.classifier, images, self.smoothing.noise, copies, generator)

    def _batches(
        self, images: Images
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor, dict[str, torch.Tensor]]]:
        check_layout(images, self.shape)
        copies = self.smoothing.votes
        for start in range(0, max(1, len(images)), _BATCH):
            votes = self.votes(to_unit_range(images[start : start + _BATCH], self.device), copies)
            # In float64 first, so that equal counts get equal scores on every device.
            dissent = ((copies - votes.amax(1)).double() / copies).float()
            yield (votes.float() / copies).log(), dissent, {_DISSENT: dissent}

    def _stored_parts(self) -> dict[str, dict[str, torch.Tensor]]:
        return {"references": {}, "projections": {}}

    def explain(self, image: object, clean: object = None) -> NoReturn:
        raise InputError(
            "A smoothed detector has one signal, the dissent among its votes, and no gradient to map."
        )

    def observe(self, images: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        return self.judge(images)[0], {}


def smoothed_detector(
    classifier: Ensemble, smoothing: Smoothing, clean: np.ndarray, fpr: float, seed: int
) -> SmoothedDetector:
    """Smooth a classifier, and set its alarm on clean images to flag the share `fpr`."""
    description = Description(
        method="smoothing",
        network=classifier.spec,
        sample=SampleSettings(passes=len(classifier.members)),
        features=FeatureSettings(),
        regression=Regression(rules=[LogisticHead(weights={_DISSENT: 1.0}, bias=0.0)]),
        smoothing=smoothing,
    )
    detector = SmoothedDetector(description, classifier, Calibration(np.zeros(len(clean)), fpr))
    detector.generator = torch.Generator().manual_seed(seed)
    detector.calibration = Calibration(detector.scan(clean).score, fpr)
    detector.generator = None
    return detector
