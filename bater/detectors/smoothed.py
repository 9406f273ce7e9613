"""A detector that answers by the votes of noisy copies, so that its answers can be certified."""

import secrets
from collections.abc import Iterator, Mapping
from typing import NoReturn

import numpy as np
import torch

from bater.core.errors import InputError
from bater.detectors.detector import Detector
from bater.models.model import CLASSIFIER, Model
from bater.models.tensors import Images, to_unit_range
from bater.runtime.alarms import Alarm, LogisticHead, Regression
from bater.runtime.arrays import check_layout
from bater.runtime.calibration import Calibration
from bater.runtime.description import Description, Smoothing
from bater.settings import FeatureSettings, SampleSettings
from bater.signals.signal import References

_DISSENT = "/dissent"
_BATCH = 256


@torch.no_grad()
def count_votes(
    classifier: Model, images: torch.Tensor, noise: float, copies: int, generator: torch.Generator
) -> torch.Tensor:
    """Count how many of each image's copies get each class, N x classes.

    A copy is clip(image + N(0, noise^2)). `generator` is a CPU one, so a seed means the same on any device.
    """
    votes = torch.zeros(len(images), len(classifier.spec.classes), dtype=torch.int64, device=images.device)
    total, size = len(images) * copies, classifier.batch_size([])
    for start in range(0, total, size):
        rows = torch.arange(start, min(start + size, total), device=images.device) // copies
        drawn = torch.randn(len(rows), *images.shape[1:], generator=generator).to(images.device)
        answers = classifier((images[rows] + noise * drawn).clamp(0, 1)).argmax(1)
        votes.index_put_((rows, answers), torch.ones_like(rows), accumulate=True)
    return votes


class SmoothedDetector(Detector):
    """The label is the class with the most votes, and the score is the share of votes for other classes.

    The certificate holds only for noise that the attacker cannot foresee. So each scan draws a new secret
    seed, unless `generator` is set, and two scans of one image may differ.
    """

    generator: torch.Generator | None = None

    def __init__(
        self, description: Description, models: Mapping[str, Model], calibration: Calibration
    ) -> None:
        assert description.smoothing is not None
        no_references = References(torch.zeros(0, dtype=torch.int64), {})
        super().__init__(description, models, no_references, {}, calibration)
        self.smoothing = description.smoothing

    @property
    def fewest_votes(self) -> int:
        """The fewest votes with which an answer goes unflagged."""
        votes = self.smoothing.votes
        return votes - round(self.calibration.threshold * votes)

    def votes(self, images: torch.Tensor, copies: int) -> torch.Tensor:
        """Count how many of each image's noisy copies get each class, N x classes."""
        generator = self.generator or torch.Generator().manual_seed(secrets.randbits(63))
        with torch.autocast(self.device.type, enabled=False):
            return count_votes(self.classifier, images, self.smoothing.noise, copies, generator)

    def _batches(self, images: Images) -> Iterator[tuple[torch.Tensor, ...]]:
        check_layout(images, self.shape)
        copies = self.smoothing.votes
        for start in range(0, max(1, len(images)), _BATCH):
            votes = self.votes(to_unit_range(images[start : start + _BATCH], self.device), copies)
            # In float64 first, so that equal counts get equal scores on every device.
            dissent = ((copies - votes.amax(1)).double() / copies).float()
            yield (votes.float() / copies).log(), dissent[:, None], votes.float() / copies, dissent[:, None]

    def explain(self, image: object, clean: object = None) -> NoReturn:
        raise InputError(
            "A smoothed detector has one signal, the dissent among its votes, and no gradient to map."
        )

    def observe(self, images: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        return self.judge(images)[0], {}


def smoothed_detector(
    classifier: Model, smoothing: Smoothing, clean: np.ndarray, fpr: float, seed: int
) -> SmoothedDetector:
    """Smooth a classifier, and set its alarm on clean images to flag the share `fpr`."""
    alarm = Alarm(heads=[LogisticHead(weights={_DISSENT: 1.0}, bias=0.0)])
    description = Description(
        method="smoothing",
        network=classifier.spec.model_copy(update={"second": None}),
        sample=SampleSettings(passes=len(classifier.members)),
        features=FeatureSettings(),
        regression=Regression(alarms={"smoothing": alarm}),
        signals={},
        smoothing=smoothing,
    )
    detector = SmoothedDetector(description, {CLASSIFIER: classifier}, Calibration(np.zeros(len(clean)), fpr))
    detector.generator = torch.Generator().manual_seed(seed)
    detector.calibration = Calibration(detector.scan(clean).score, fpr)
    detector.generator = None
    return detector
