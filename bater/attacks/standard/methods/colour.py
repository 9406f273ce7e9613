"""A change of colours that is the same all over the image, as in ReColorAdv (Laidlaw and Feizi, 2019)."""

import torch
from torch.nn.functional import grid_sample

from bater.attacks.ball import Ball
from bater.attacks.standard.rendered import Render, RenderedAttack

# The table's entries along each of red, green and blue.
_ENTRIES = 12


class Colour(RenderedAttack):
    """Moves each colour by up to `eps`, by a look-up table with linear interpolation."""

    def prepare(self, images: torch.Tensor) -> tuple[Ball, Render]:
        table = images.new_full((*images.shape[:2], _ENTRIES, _ENTRIES, _ENTRIES), 0.5)
        places = 2 * images.expand(-1, 3, -1, -1).movedim(1, -1)[:, None] - 1

        def recoloured(values: torch.Tensor) -> torch.Tensor:
            return images + grid_sample(values - 0.5, places, align_corners=True)[:, :, 0]

        return Ball(table, self.eps), recoloured


ATTACK = Colour
