"""The optimiser that the gradient attacks share."""

import math

import torch

from bater.adaptive.ball import Ball
from bater.adaptive.batch import PerImage, dot, spread

P = dict(lr=0.2, last=0.02, b1=0.8, b2=0.99, mode="adam", floor=0.01)
_TINY = 1e-12


def unit(gradients: torch.Tensor) -> torch.Tensor:
    """Each image's gradient at length 1, or 0 if it has none."""
    # By the largest entry first, since the squares of a faint gradient would underflow.
    largest = spread(gradients.flatten(1).abs().amax(1))
    scaled = gradients / torch.where(largest > 0, largest, 1)
    return scaled / dot(scaled, scaled).sqrt().clamp(min=1)


def movable(gradients: torch.Tensor, point: torch.Tensor, ball: Ball) -> torch.Tensor:
    """Without the pixels whose descent the ball's walls block."""
    return gradients.masked_fill(torch.where(gradients > 0, point <= ball.low, point >= ball.high), 0)


class Descent(PerImage):
    def __init__(self, ball: Ball) -> None:
        self.eps = ball.eps
        self.steps = 0
        self.mean = torch.zeros_like(ball.clean)
        self.square = torch.zeros_like(ball.clean)

    def __call__(self, direction: torch.Tensor, progress: float) -> torch.Tensor:
        self.steps += 1
        self.mean = self.mean.lerp(direction, 1 - P["b1"])
        self.square = self.square.lerp(direction.square(), max(1 - P["b2"], 1 / self.steps))
        size = self.eps * (P["last"] + (P["lr"] - P["last"]) * (1 + math.cos(math.pi * progress)) / 2)
        if P["mode"] == "sign":
            return size * self.mean.sign()
        rms = self.square.sqrt()
        return (
            size
            * self.mean
            / (1 - P["b1"] ** self.steps)
            / (rms + P["floor"] * rms.mean((1, 2, 3), keepdim=True) + _TINY)
        )
