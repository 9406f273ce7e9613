"""PGD that survives a resize and JPEG, as an upload must (Shin and Song, 2017)."""

import torch

from bater.attacks.ball import Ball
from bater.attacks.standard.rendered import Render, RenderedAttack, through_jpeg
from bater.models.model import at_size

_QUALITIES = (60, 90)
# Shares of each side. Many sites keep the size.
_SCALES = (1.0, 1.0, 0.85, 0.7)


class Jpeg(RenderedAttack):
    """Changes each pixel by up to `eps`. The result is what a site then keeps, at the photo's own size."""

    def prepare(self, images: torch.Tensor) -> tuple[Ball, Render]:
        channels, height, width = images.shape[1:]

        def uploaded(attacked: torch.Tensor) -> torch.Tensor:
            scale = _SCALES[int(torch.randint(len(_SCALES), ()))]
            smaller = at_size(attacked, (channels, round(height * scale), round(width * scale)))
            return at_size(
                through_jpeg(smaller, int(torch.randint(*_QUALITIES, ()))), (channels, height, width)
            )

        return Ball(images, self.eps), lambda attacked: torch.cat([*map(uploaded, attacked.split(1))])


ATTACK = Jpeg
