"""Projected gradient descent (Madry et al., arXiv 1706.06083), as Foolbox implements it."""

import math
from collections.abc import Callable

import eagerpy
import foolbox
import torch

from bater.attacks.standard.attack import LinfAttack
from bater.settings import AttackSettings


class EarlyStoppingPgd(foolbox.attacks.LinfPGD):
    """PGD that leaves an image alone once a step's fresh draws give its label less than `stop_below`."""

    def __init__(self, stop_below: float, rel_stepsize: float, steps: int) -> None:
        super().__init__(rel_stepsize=rel_stepsize, steps=steps)
        self.stop_below = stop_below

    def get_loss_fn(
        self, model: foolbox.Model, labels: eagerpy.Tensor
    ) -> Callable[[eagerpy.Tensor], eagerpy.Tensor]:
        waiting = torch.arange(len(labels), device=labels.raw.device)

        def loss(images: eagerpy.Tensor) -> eagerpy.Tensor:
            nonlocal waiting
            if not len(waiting):
                return 0 * images.sum()
            own = model(images.raw[waiting]).log_softmax(1).gather(1, labels.raw[waiting, None])[:, 0]
            unfinished = own >= math.log(self.stop_below)
            waiting = waiting[unfinished]
            # A finished image has no gradient, so Foolbox does not move it.
            return eagerpy.astensor(-own[unfinished].sum())

        return loss


class Pgd(LinfAttack):
    def __init__(self, name: str, settings: AttackSettings, others: torch.Tensor) -> None:
        super().__init__(name, settings, others)
        own = settings.pgd
        self.steps = own.steps
        # The step size is always given, since Foolbox's own is only eps / 30.
        self.method = (
            EarlyStoppingPgd(own.stop_below, own.relative_step, own.steps)
            if own.stop_below
            else foolbox.attacks.LinfPGD(rel_stepsize=own.relative_step, steps=own.steps)
        )


ATTACK = Pgd
