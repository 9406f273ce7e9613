"""A patch that holds under shifts and turns (Brown et al., arXiv 1712.09665), made for each image."""

import math

import torch
from torch.nn.functional import affine_grid, grid_sample, pad

from bater.attacks.ball import Ball
from bater.attacks.standard.rendered import Render, RenderedAttack

_PIXELS = 32
_DEGREES = 20
# As shares of the short side: the middle square that a centre crop keeps, and the largest shift.
_VISIBLE, _SHIFT = 0.85, 0.05


class Patch(RenderedAttack):
    """Covers the share `eps` of the image with a square, at a random place."""

    def prepare(self, images: torch.Tensor) -> tuple[Ball, Render]:
        count, channels, height, width = images.shape
        side, short = math.sqrt(self.eps * height * width), min(height, width)

        def uniform(limit: float, columns: int) -> torch.Tensor:
            return limit * (2 * torch.rand(count, columns, 1, device=images.device) - 1)

        centre = uniform(max(_VISIBLE * short - side, 0) / 2, 2)
        halves = images.new_tensor([[width / 2, 0], [0, height / 2]])

        def pasted(patch: torch.Tensor) -> torch.Tensor:
            angle, place = uniform(math.radians(_DEGREES), 1), centre + uniform(_SHIFT * short, 2)
            turn = torch.cat([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
            to_patch = torch.cat([turn @ halves, -turn @ place], 2) * 2 / side
            grid = affine_grid(to_patch, [count, 1, height, width], align_corners=False)
            layer = grid_sample(pad(patch, (0, 0, 0, 0, 0, 1), value=1), grid, align_corners=False)
            return layer[:, :-1] + (1 - layer[:, -1:]) * images

        return Ball(images.new_full((count, channels, _PIXELS, _PIXELS), 0.5), 0.5), pasted


ATTACK = Patch
