"""White-box L2 attacks on a predictive distribution, for the comparison of defences.

`model` maps images, N x C x H x W in [0, 1], to log probabilities. Each attack returns attacked images.
"""

from collections.abc import Callable

import torch

from bater.attacks.ball import Ball
from bater.attacks.pgd import ascend
from bater.networks.margins import log_odds
from bater.networks.uncertainty import entropy

Model = Callable[[torch.Tensor], torch.Tensor]


def pgd(model: Model, images: torch.Tensor, labels: torch.Tensor, eps: float, steps: int) -> torch.Tensor:
    """Lower the label's likelihood, starting at the clean image."""
    return ascend(lambda point: -log_odds(model(point), labels), Ball(images, eps, norm="l2"), images, steps)


def pgd_plus(
    model: Model, images: torch.Tensor, labels: torch.Tensor, eps: float, steps: int
) -> torch.Tensor:
    """Take half the steps as `pgd`, then lower the entropy, so that a mistake is a confident one."""
    fooled = pgd(model, images, labels, eps, steps // 2)
    return move_entropy(model, images, fooled, -1, eps, steps - steps // 2)


def move_entropy(
    model: Model, images: torch.Tensor, start: torch.Tensor, sign: int, eps: float, steps: int
) -> torch.Tensor:
    """From `start`, raise the entropy if `sign` is 1, and lower it if `sign` is -1."""

    def signed_entropy(point: torch.Tensor) -> torch.Tensor:
        # In float64, or a sure prediction's entropy would have no gradient left.
        return sign * entropy(model(point).double().log_softmax(1))

    return ascend(signed_entropy, Ball(images, eps, norm="l2"), start, steps)
