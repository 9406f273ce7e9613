"""White-box L2 attacks on a defence's own predictive distribution. All start at the clean image."""

import torch

from bater.attacks.pgd import Budget, ascend, odds_against
from bater.defences.predictive import Predictive
from bater.networks.uncertainty import entropy


def pgd(
    model: Predictive, images: torch.Tensor, labels: torch.Tensor, eps: float, steps: int
) -> torch.Tensor:
    """Lowers the label's likelihood."""
    return ascend(lambda point: odds_against(model(point), labels), images, images, Budget("l2", eps), steps)


def pgd_plus(
    model: Predictive, images: torch.Tensor, labels: torch.Tensor, eps: float, steps: int
) -> torch.Tensor:
    """Half the steps as `pgd`, and the rest lower the entropy, so that a mistake is a confident one."""
    fooled = pgd(model, images, labels, eps, steps // 2)
    return move_entropy(model, images, fooled, -1, eps, steps - steps // 2)


def move_entropy(
    model: Predictive, images: torch.Tensor, start: torch.Tensor, sign: int, eps: float, steps: int
) -> torch.Tensor:
    """Raises the entropy with a `sign` of 1, and lowers it with -1."""
    # In float64, or a sure prediction's entropy would have no gradient left.
    return ascend(
        lambda point: sign * entropy(model(point).double().log_softmax(1)),
        images,
        start,
        Budget("l2", eps),
        steps,
    )
