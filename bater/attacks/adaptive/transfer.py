"""Transfer attacks: adversarial images that are made on another network and then sent to the detector."""

from functools import partial

import torch
from torch import nn

from bater.attacks.adaptive.attack import Goal, Judgement
from bater.attacks.adaptive.attempts import EvasionAttack, Found, OnStep
from bater.attacks.adaptive.search import start_search
from bater.attacks.ball import Ball
from bater.attacks.pgd import ascend
from bater.detectors.defended import DefendedClassifier
from bater.models.margins import log_odds
from bater.settings import TRANSFER, AdaptiveSettings


def transfer_attack(
    name: str, source: nn.Module, settings: AdaptiveSettings, detector: DefendedClassifier
) -> EvasionAttack:
    """Build an attack that runs PGD on `source`, and does not stop at that network's decision boundary.

    Run k aims at the k-th likeliest wrong class. No gradient comes from the detector, so a detector that
    masks its own gains nothing here.
    """

    def odds_of(classes: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        return log_odds(source(images), classes)

    @torch.no_grad()
    def run_batch(ball: Ball, labels: torch.Tensor, on_step: OnStep) -> Found:
        rivals = Goal(ball, labels, source(ball.clean)).rivals
        best, _, rows = start_search(detector, ball, labels)
        for run in range(settings.restarts):
            if not len(rows):
                break
            own, objective = ball.only(rows), partial(odds_of, rivals[rows, run % rivals.shape[1]])
            sent = own.stored(ascend(objective, own, own.random(), settings.steps))
            rows = rows[best.offer(rows, Judgement.of(detector, sent), run + 1)]
        return Found(best.images, best.steps)

    return EvasionAttack(TRANSFER + name, run_batch)
