"""The optimiser that the gradient attacks share."""

import math

import torch

from bater.attacks.ball import Ball
from bater.attacks.batch import PerImage
from bater.core.gradients import unit

# Step sizes, as shares of the budget. Long first steps find a basin, and short last ones settle in it.
_FIRST_STEP, _LAST_STEP = 0.5, 0.02
_MOMENTUM, _SQUARE_MOMENTUM = 0.6, 0.99
# Of an image's mean gradient size. A pixel with far less than this is hardly moved.
_FLOOR = 0.01
_TINY = 1e-12


class Descent(PerImage):
    """Adam on unit gradients, with a cosine schedule.

    At unit length neither loss can drown the other, and the momentum blends the two when they alternate.
    """

    def __init__(self, ball: Ball) -> None:
        self.ball = ball
        self.steps = 0
        self.mean = torch.zeros_like(ball.clean)
        self.square = torch.zeros_like(ball.clean)

    def __call__(self, point: torch.Tensor, gradients: torch.Tensor, progress: float) -> torch.Tensor:
        # A pixel that is pressed against a wall would take up length that the others can use.
        blocked = torch.where(gradients > 0, point <= self.ball.low, point >= self.ball.high)
        direction = unit(gradients.masked_fill(blocked, 0))
        self.steps += 1
        self.mean = self.mean.lerp(direction, max(1 - _MOMENTUM, 1 / self.steps))
        self.square = self.square.lerp(direction.square(), max(1 - _SQUARE_MOMENTUM, 1 / self.steps))
        typical = self.square.sqrt()
        scale = typical + _FLOOR * typical.mean((1, 2, 3), keepdim=True) + _TINY
        size = _LAST_STEP + (_FIRST_STEP - _LAST_STEP) * (1 + math.cos(math.pi * progress)) / 2
        return point - size * self.ball.eps * self.mean / scale
