"""The signal `cpr`: consistent prediction-based rejection (Chen et al., arXiv 2305.01139)."""

from collections.abc import Iterator

import torch

from bater.models.margins import log_odds, margin
from bater.models.model import Model
from bater.signals.batch import Batch
from bater.signals.signal import Feature, Sample, Signal, Summary

# The paper's values for CIFAR-10.
RADIUS, STEPS = 0.0055, 10
_STEP = RADIUS / 4
_LEAST_FALL = 1e-6


class Cpr(Signal):
    """Computes -log(1 + d), where d is the L-inf distance to another class in units of `RADIUS`.

    d is interpolated between the image's margin and its margin after an inner PGD attack. It is under 1 just
    where that attack changes the label, which is the paper's rule. Calibration moves that limit.
    """

    title = "distance to another class"
    needs_gradients = True

    def summaries(self) -> dict[str, Summary]:
        return {"/inner_margin": inner_margin}

    def features(self, sample: Sample) -> Iterator[Feature]:
        own = margin(sample.log_probabilities)
        fall = (own - sample.summaries["/inner_margin"][:, 0]).clamp(min=_LEAST_FALL)
        yield Feature("boundary_distance", -(own / fall).log1p())


def inner_margin(batch: Batch) -> torch.Tensor:
    """Compute the predicted class's margin at the worst point that PGD finds within `RADIUS`, as N x 1.

    The gradient is taken at that point, held fixed. By Danskin's theorem it is the gradient of the least
    margin, so an attack on the score aims at the worst point of the inner ball, as the paper's does.
    """
    with torch.inference_mode(False), torch.enable_grad():  # a scan switches gradients off
        change, predicted = _worst_change(batch.images.detach().clone(), batch.model)
    return margin(batch.model((batch.images + change).clamp(0, 1)), predicted)[:, None]


def _worst_change(images: torch.Tensor, model: Model) -> tuple[torch.Tensor, torch.Tensor]:
    change, predicted = torch.zeros_like(images), model(images).argmax(1)
    for _ in range(STEPS):
        point = (images + change).clamp(0, 1).requires_grad_()
        (slope,) = torch.autograd.grad(log_odds(model(point), predicted).sum(), point)
        change = (change - _STEP * slope.sign()).clamp(-RADIUS, RADIUS)
    return change, predicted


SIGNAL = Cpr
