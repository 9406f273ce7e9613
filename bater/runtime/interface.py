"""The part of a detector that scanning files, serving and monitoring rely on."""

from typing import Protocol

import numpy as np

from bater.runtime.calibration import Calibration
from bater.runtime.description import Description
from bater.runtime.verdicts import Verdicts


class DetectorLike(Protocol):
    """A detector on NumPy arrays, whatever runs its networks. `bater.Detector` documents each member."""

    description: Description
    calibration: Calibration

    @property
    def shape(self) -> tuple[int, int, int]: ...
    @property
    def device(self) -> object: ...  # as text, "cpu" or "cuda:N"
    def scan(self, images: np.ndarray) -> Verdicts: ...
    def features(self, images: np.ndarray) -> np.ndarray: ...
    def replace_calibration(self, calibration: Calibration, known_clean: bool) -> None: ...
