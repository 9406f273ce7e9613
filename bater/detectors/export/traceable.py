"""A detector as one module from pixels to verdicts, which `torch.export` can trace."""

from typing import Any, cast

import numpy as np
import torch
from torch import nn

from bater.detectors.detector import Detector
from bater.models.tensors import to_unit_range
from bater.runtime.description import ONNX


class TraceableDetector(nn.Module):
    """Maps uint8 images to their label, confidence, score, p-value, flag, reason and probabilities.

    The reason is the alarm's place in `Detector.alarms`, or -1 for none, since few runtimes have strings.
    """

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        if detector.witness is not None:  # a key must not be exported, so the runtime draws
            detector = detector.with_witness(detector.witness.for_attacker())
        if detector.description.network.name == ONNX:
            for network in {*detector.classifier.passes, *detector.classifier.predictors}:
                cast(Any, network.body).record_copy(detector.shape)
        self.models = nn.ModuleDict(detector.models)
        self.scorer = detector.scorer(traceable=True)
        calibration = detector.calibration
        # What the calibration answers for each of its own scores, and for any score above them all.
        steps = np.append(calibration.scores, np.inf)
        self.scores = torch.tensor(calibration.scores)
        self.p_values = torch.tensor(calibration.p_values(steps))
        self.flagged = torch.tensor(calibration.flagged(steps))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        sample, features, scores = self.scorer(to_unit_range(images, images.device))
        # ONNX Runtime's maxima and minima may skip a NaN, where PyTorch's pass it on.
        broken = torch.cat([sample.log_probabilities, *sample.summaries.values(), features], 1).sum(1).isnan()
        score = torch.where(broken, torch.nan, scores.amax(1))
        below = (self.scores < torch.where(score.isfinite(), score, torch.inf)[:, None]).sum(1)
        confidence = sample.log_probabilities.amax(1).exp()
        p_value, flagged = (each.index_select(0, below) for each in (self.p_values, self.flagged))
        return (
            sample.predicted,
            confidence,
            score,
            p_value,
            flagged,
            torch.where(flagged, scores.argmax(1), -1),
            sample.probabilities,
        )
