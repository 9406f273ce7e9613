"""The adaptive attack of the BATer paper."""

import torch
from torch.nn.functional import softplus

from bater.attacks.adaptive.attack import Attack, Attacker, Goal, Judgement
from bater.attacks.gradients import gradient
from bater.attacks.pgd import PATH_LENGTH, steepest_step


class Joint(Attack):
    """Runs PGD on the classification loss plus `joint_weight` times the detector's loss.

    Both are cross-entropies. It is left as published, with one weight for all images, so whichever loss
    has the steeper gradient takes over.
    """

    def __init__(self, attacker: Attacker, goal: Goal, run: int) -> None:
        super().__init__(attacker, goal, run)
        self.point = goal.ball.random()

    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        settings = self.attacker.settings
        loss = seen.log_probability(self.goal.labels) + settings.joint_weight * softplus(seen.score)
        length = PATH_LENGTH * self.goal.ball.eps / settings.steps
        return steepest_step(self.goal.ball, self.point, -gradient(loss, seen.images), length)


ATTACK = Joint
