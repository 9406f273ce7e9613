"""The images that an attacker may send."""

import torch

from bater.attacks.batch import PerImage
from bater.attacks.budget import usable_budget
from bater.attacks.gradients import per_image, unit
from bater.attacks.rounding import to_8_bits
from bater.settings.base import Norm


class Ball(PerImage):
    """For each clean image of a batch, the images in [0, 1] that lie within `eps` of it in `norm`.

    `low` and `high` bound each pixel. `round_to_8_bits` goes with the norm linf, and shrinks `eps` to whole
    grey levels.
    """

    def __init__(
        self, clean: torch.Tensor, eps: float, round_to_8_bits: bool = False, norm: Norm = "linf"
    ) -> None:
        self.clean, self.norm, self.round_to_8_bits = clean, norm, round_to_8_bits
        self.eps = usable_budget(eps, round_to_8_bits)
        reach = self.eps if norm == "linf" else 1.0
        self.low, self.high = (clean - reach).clamp(min=0), (clean + reach).clamp(max=1)

    def project(self, images: torch.Tensor) -> torch.Tensor:
        """Each image moved into its ball."""
        if self.norm == "l2":
            change = images - self.clean
            lengths = per_image(change.flatten(1).norm(dim=1))
            images = self.clean + change * (self.eps / lengths.clamp(min=max(self.eps, 1e-12)))
        return images.clamp(self.low, self.high)

    def stored(self, images: torch.Tensor) -> torch.Tensor:
        """Projected, and rounded if the ball asks for it. The bounds are 8-bit values, so they still hold."""
        inside = self.project(images)
        return to_8_bits(inside) if self.round_to_8_bits else inside

    def random(self) -> torch.Tensor:
        """A random image from each ball."""
        if self.norm == "linf":
            return self.project(self.clean + self.eps * (2 * torch.rand_like(self.clean) - 1))
        radii = self.eps * torch.rand_like(self.clean[:, :1, :1, :1])
        return self.project(self.clean + radii * unit(torch.randn_like(self.clean)))

    def steepest(self, gradients: torch.Tensor) -> torch.Tensor:
        """The direction of norm 1 in which the objective rises fastest."""
        return gradients.sign() if self.norm == "linf" else unit(gradients)

    def unblocked(self, images: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
        """The gradients, with 0 where ascent would push a pixel past its bound and so waste the step."""
        return gradients.masked_fill(torch.where(gradients > 0, images >= self.high, images <= self.low), 0)
