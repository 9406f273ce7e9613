"""Enlarging a minimal perturbation until it also fools weight draws that the attacker has not seen."""

import torch
from torch import nn

from bater.attacks.ball import to_8_bits
from bater.runtime.task import Task

_DRAWS = 16
_FACTORS = [1.04**step for step in range(29)]  # from 1 to 3


@torch.no_grad()
def stretch_to_hold(
    network: nn.Module,
    task: Task,
    images: torch.Tensor,
    attacked: torch.Tensor,
    labels: torch.Tensor,
    share: float,
    round_to_8_bits: bool,
) -> torch.Tensor:
    """Scale each perturbation by the least factor at which it fools `share` of some fresh weight draws.

    Foolbox's C&W keeps the closest image that fooled any one call, which on a noisy network is the
    luckiest of hundreds. Most such images do not fool the next draw. One that no factor helps stays as it is.
    """
    result = attacked.clone()
    waiting = (attacked != images).flatten(1).any(1).nonzero()[:, 0]
    for factor in _FACTORS:
        if not len(waiting):
            break
        tried = torch.lerp(images[waiting], attacked[waiting], factor).clamp(0, 1)
        tried = to_8_bits(tried) if round_to_8_bits else tried
        predicted = task.decide(torch.stack([network(tried) for _ in range(_DRAWS)]))
        holds = task.fooled(predicted, labels[waiting]).float().mean(0) >= share
        result[waiting[holds]] = tried[holds]
        waiting = waiting[~holds]
    return result
