"""A detector as one module from pixels to its alarms' scores, which `torch.export` can trace."""

from typing import Any, cast

import torch
from torch import nn

from bater.detectors.detector import Detector
from bater.runtime.description import ONNX


def record_copies(detector: Detector) -> None:
    """Make the networks of a model that came as an ONNX file traceable. Others are so already."""
    if detector.description.network.name == ONNX:
        for network in {*detector.classifier.passes, *detector.classifier.predictors}:
            cast(Any, network.body).record_copy(detector.shape)


class TraceableDetector(nn.Module):
    """Maps uint8 images to the outputs of `ASSESSMENT`. `remainder` is added once they lie in [0, 1]."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        if detector.witness is not None:  # a key must not be exported, so the runtime draws
            detector = detector.with_witness(detector.witness.for_attacker())
        self.models = nn.ModuleDict(detector.models)
        self.scorer = detector.scorer(traceable=True)

    def forward(self, images: torch.Tensor, remainder: torch.Tensor) -> tuple[torch.Tensor, ...]:
        sample, features, scores = self.scorer(images.float() / 255 + remainder)
        # ONNX Runtime's maxima and minima may skip a NaN, where PyTorch's pass it on.
        broken = torch.cat([sample.log_probabilities, *sample.summaries.values(), features], 1).sum(1).isnan()
        confidence = sample.log_probabilities.amax(1).exp()
        return (
            sample.predicted,
            confidence,
            torch.where(broken[:, None], torch.nan, scores),
            sample.probabilities,
        )
