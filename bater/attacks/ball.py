"""The images that an attacker may send."""

import torch

from bater.attacks.batch import PerImage
from bater.attacks.budget import usable_budget
from bater.attacks.standard.target import to_8_bits


class Ball(PerImage):
    """Pixels in [0, 1] and within eps of each clean image."""

    def __init__(self, clean: torch.Tensor, eps: float, round_to_8_bits: bool) -> None:
        self.clean = clean
        self.eps = usable_budget(eps, round_to_8_bits)
        self.round_to_8_bits = round_to_8_bits
        self.low, self.high = (clean - self.eps).clamp(min=0), (clean + self.eps).clamp(max=1)

    def project(self, images: torch.Tensor) -> torch.Tensor:
        return images.clamp(self.low, self.high)

    def stored(self, images: torch.Tensor) -> torch.Tensor:
        """As a file would hold them. Both bounds are 8-bit values, so rounding stays between them."""
        inside = self.project(images)
        return to_8_bits(inside) if self.round_to_8_bits else inside

    def random(self) -> torch.Tensor:
        return self.project(self.clean + self.eps * (2 * torch.rand_like(self.clean) - 1))
