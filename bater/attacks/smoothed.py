"""An L2 attack on a smoothed classifier, through the mean softmax of noisy copies (Salman et al. 2019)."""

from functools import partial

import torch

from bater.attacks.ball import Ball
from bater.attacks.pgd import ascend
from bater.models.margins import log_odds
from bater.models.model import Model, log_predictive

# Sharper than the network's own softmax, since it stands in for a vote.
_SHARPNESS = 4.0


def attack_smoothed(
    classifier: Model, noise: float, ball: Ball, labels: torch.Tensor, steps: int, draws: int
) -> torch.Tensor:
    """Return images within the ball that PGD has moved to win more votes for the likeliest wrong class."""

    def wrong_lead(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        copies = images + noise * torch.randn(draws, *images.shape, device=images.device)
        answers = classifier(copies.clamp(0, 1).flatten(0, 1)).unflatten(0, (draws, -1))
        shares = log_predictive(_SHARPNESS * answers)
        return log_odds(shares, shares.scatter(1, labels[:, None], -torch.inf).argmax(1))

    found, size = [], max(1, classifier.batch_size([]) // draws)
    for rows in torch.arange(len(labels), device=labels.device).split(size):
        part = ball.only(rows)
        found.append(ascend(partial(wrong_lead, labels=labels[rows]), part, part.clean, steps))
    return torch.cat(found)
