"""Consistent prediction-based rejection (Chen et al., arXiv 2305.01139)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from bater.detectors.methods.margin import Margin
from bater.features.sampler import Sample
from bater.features.summaries import Probe, Summary
from bater.networks.ensemble import Ensemble
from bater.networks.margins import log_odds, margin
from bater.settings import SampleSettings

# The paper's values for CIFAR-10.
RADIUS, STEPS = 0.0055, 10
_STEP = RADIUS / 4
_LEAST_FALL = 1e-6


@dataclass(frozen=True)
class InnerMargin(Probe):
    """The predicted class's margin at the worst point that PGD finds within L-inf `RADIUS`, as N x 1.

    The gradient is taken at that point, held fixed. By Danskin's theorem it is the gradient of the least
    margin, so an attack on the score aims at the worst point of the inner ball, as the paper's does.
    """

    kind = "inner_margin"

    def __call__(self, images: torch.Tensor, ensemble: Ensemble, logits: torch.Tensor) -> torch.Tensor:
        with torch.inference_mode(False), torch.enable_grad():  # a scan switches gradients off
            change, predicted = _worst_change(images.detach().clone(), ensemble)
        return margin(ensemble((images + change).clamp(0, 1)), predicted)[:, None]


def _worst_change(images: torch.Tensor, ensemble: Ensemble) -> tuple[torch.Tensor, torch.Tensor]:
    change, predicted = torch.zeros_like(images), ensemble(images).argmax(1)
    for _ in range(STEPS):
        point = (images + change).clamp(0, 1).requires_grad_()
        (slope,) = torch.autograd.grad(log_odds(ensemble(point), predicted).sum(), point)
        change = (change - _STEP * slope.sign()).clamp(-RADIUS, RADIUS)
    return change, predicted


class Cpr(Margin):
    """One feature, -log(1 + d), where d is the L-inf distance to another class in units of `RADIUS`.

    d is interpolated between the margin and the inner attack's. It is under 1 just where that attack changes
    the label, which is the paper's rule. Calibration moves that limit to suit `detector.fpr`.
    """

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        return [InnerMargin()]

    @classmethod
    def reference_summaries(cls, layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        return []

    def features(self, sample: Sample) -> dict[str, torch.Tensor]:
        own = margin(sample.log_probabilities)
        fall = (own - sample.summaries[f"/{InnerMargin.kind}"][:, 0]).clamp(min=_LEAST_FALL)
        return {"/boundary_distance": -(own / fall).log1p()}


METHOD = Cpr
