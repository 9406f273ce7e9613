"""A served model's detector as an attacker meets it: behind the model's preprocessing."""

import torch

from bater.attacks.preprocessing import DifferentiablePreprocessing
from bater.data.arrays import Images, to_unit_range
from bater.data.store import ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.settings import Preprocessing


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
