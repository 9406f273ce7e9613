"""A smooth field of colour, which has no fine detail to find (Guo, Frank and Weinberger, 2019)."""

import math

import torch
from torch.nn.functional import interpolate

from bater.attacks.ball import Ball
from bater.attacks.standard.rendered import Render, RenderedAttack

# The grid's points along the short side.
_POINTS = 24


class Smooth(RenderedAttack):
    """Adds a coarse grid of changes of up to `eps`, scaled up to the image."""

    def prepare(self, images: torch.Tensor) -> tuple[Ball, Render]:
        size = images.shape[2:]
        grid = images.new_full(
            (*images.shape[:2], *(math.ceil(_POINTS * side / min(size)) for side in size)), 0.5
        )
        return Ball(grid, self.eps), lambda values: images + interpolate(values - 0.5, size, mode="bilinear")


ATTACK = Smooth
