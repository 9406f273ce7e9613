"""One simple alarm for every defence, so that their false alarms and evasion can be compared."""

import torch

from bater.data.arrays import Images, to_unit_range
from bater.data.store import CALIBRATION, ImageTable
from bater.defences.predictive import Predictive
from bater.detectors.calibration import Calibration
from bater.detectors.defended import DefendedClassifier
from bater.networks.margins import margin

_BATCH = 128


class MarginAlarm(DefendedClassifier):
    """Flags the images whose two likeliest classes lie closest, at a false-alarm rate of `fpr`."""

    def __init__(self, predictive: Predictive, clean: ImageTable, fpr: float, device: torch.device) -> None:
        self.predictive = predictive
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
