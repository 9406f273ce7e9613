"""Projected gradient ascent within a Ball. Every gradient attack that is not Foolbox's steps through here."""

import math

import torch

from bater.attacks.ball import Ball
from bater.attacks.gradients import Objective, PerImage, gradient_at, unit

# The summed length of all steps, in units of eps: enough to cross the ball from any start.
PATH_LENGTH = 2.5

# Adam's step sizes, in units of eps. Long first steps find a basin, and short last ones settle in it.
_FIRST_STEP, _LAST_STEP = 0.5, 0.02
_MOMENTUM, _SQUARE_MOMENTUM = 0.6, 0.99
# As a share of an image's mean gradient size. A pixel with far less than this is hardly moved.
_FLOOR = 0.01
_TINY = 1e-12


def steepest_step(ball: Ball, point: torch.Tensor, gradients: torch.Tensor, length: float) -> torch.Tensor:
    """Take one uphill step of `length` in the ball's norm, and project the result into the ball."""
    if ball.norm == "l2":  # under linf, a blocked pixel takes no length from the others
        gradients = ball.unblocked(point, gradients)
    return ball.project(point + length * ball.steepest(gradients))


def ascend(objective: Objective, ball: Ball, start: torch.Tensor, steps: int) -> torch.Tensor:
    """Maximise `objective` by PGD, with linearly shrinking steps, and return the last iterate."""
    point = start
    for step in range(steps):
        share = PATH_LENGTH * 2 * (steps - step) / (steps * (steps + 1))
        point = steepest_step(ball, point, gradient_at(objective, point), share * ball.eps)
    return point


class AdamSteps(PerImage):
    """Takes projected Adam steps on gradients scaled to unit length, with a cosine schedule.

    At unit length neither of two losses can drown the other, and the momentum blends them when they
    alternate. `first_step` is in units of eps.
    """

    def __init__(self, ball: Ball, momentum: float = _MOMENTUM, first_step: float = _FIRST_STEP) -> None:
        self.ball, self.momentum, self.first_step = ball, momentum, first_step
        self.steps = 0
        self.mean = torch.zeros_like(ball.clean)
        self.square = torch.zeros_like(ball.clean)

    def __call__(self, point: torch.Tensor, gradients: torch.Tensor, progress: float) -> torch.Tensor:
        """Return the point after one uphill step. `progress` runs from 0 to 1 over the attack."""
        direction = unit(self.ball.unblocked(point, gradients))
        self.steps += 1
        self.mean = self.mean.lerp(direction, max(1 - self.momentum, 1 / self.steps))
        self.square = self.square.lerp(direction.square(), max(1 - _SQUARE_MOMENTUM, 1 / self.steps))
        typical = self.square.sqrt()
        scale = typical + _FLOOR * typical.mean((1, 2, 3), keepdim=True) + _TINY
        share = _LAST_STEP + (self.first_step - _LAST_STEP) * (1 + math.cos(math.pi * progress)) / 2
        return self.ball.project(point + share * self.ball.eps * self.mean / scale)
