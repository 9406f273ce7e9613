"""The set of images that an attacker may send: within a budget, and rounded to 8 bits like a file."""

import math

import numpy as np
import torch

from bater.attacks.gradients import PerImage, per_image, unit
from bater.settings.base import Norm


def usable_budget(eps: float, round_to_8_bits: bool) -> float:
    """Return eps, rounded down to whole steps of 1/255 for 8-bit images. So 0.01 becomes 2/255."""
    # The slack lets 0.03137, which is 8/255 as people type it, mean eight steps.
    return math.floor(eps * 255 + 0.002) / 255 if round_to_8_bits else eps


def to_8_bits(images: torch.Tensor) -> torch.Tensor:
    """Round each pixel in [0, 1] to the nearest multiple of 1/255."""
    return (images * 255).round() / 255


def through_8_bits(images: torch.Tensor) -> torch.Tensor:
    """Round as `to_8_bits` does, but let the gradient pass as if nothing were rounded."""
    return to_8_bits(images.detach()) + (images - images.detach())


def as_stored(images: torch.Tensor, round_to_8_bits: bool) -> np.ndarray:
    """Convert pixels in [0, 1] to the NumPy array that a table stores: uint8 if rounded, else float32."""
    return ((images * 255).round().byte() if round_to_8_bits else images).cpu().numpy()


def stored_dtype(round_to_8_bits: bool) -> str:
    return "uint8" if round_to_8_bits else "float32"


class Ball(PerImage):
    """Holds for each clean image of a batch the set of images in [0, 1] within `eps` of it in `norm`.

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
        """Project each image into its ball."""
        if self.norm == "l2":
            change = images - self.clean
            lengths = per_image(change.flatten(1).norm(dim=1))
            images = self.clean + change * (self.eps / lengths.clamp(min=max(self.eps, 1e-12)))
        return images.clamp(self.low, self.high)

    def stored(self, images: torch.Tensor) -> torch.Tensor:
        """Project and, if asked, round to 8 bits. The bounds are 8-bit values, so they still hold."""
        inside = self.project(images)
        return to_8_bits(inside) if self.round_to_8_bits else inside

    def random(self) -> torch.Tensor:
        """Draw a random image from each ball."""
        if self.norm == "linf":
            return self.project(self.clean + self.eps * (2 * torch.rand_like(self.clean) - 1))
        radii = self.eps * torch.rand_like(self.clean[:, :1, :1, :1])
        return self.project(self.clean + radii * unit(torch.randn_like(self.clean)))

    def steepest(self, gradients: torch.Tensor) -> torch.Tensor:
        """Return the direction of steepest ascent, with length 1 in the ball's norm."""
        return gradients.sign() if self.norm == "linf" else unit(gradients)

    def unblocked(self, images: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
        """Zero the gradient of each pixel that ascent would push past its bound, which wastes the step."""
        return gradients.masked_fill(torch.where(gradients > 0, images >= self.high, images <= self.low), 0)
