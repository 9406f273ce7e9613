"""Orthogonal gradient descent (Bryniarski et al., arXiv 2106.15023)."""

import torch

from bater.attacks.adaptive.methods.selective import Selective
from bater.attacks.gradients import dot, gradient, per_image, unit

# Such steps never trade spare margin for a lower score, so the rest of a run is plainly selective.
_ORTHOGONAL_SHARE = 0.6


class Orthogonal(Selective):
    """Steps like `Selective`, but removes from each gradient the part that would raise the other loss.

    Unlike in the paper, a part that lowers the other loss too is kept. Without it the margin could never
    grow while the score falls, and a detector that flags thin margins would stop the attack.
    """

    def direction(
        self,
        images: torch.Tensor,
        fooling: torch.Tensor,
        hiding: torch.Tensor,
        wrong: torch.Tensor,
        progress: float,
    ) -> torch.Tensor:
        if progress >= _ORTHOGONAL_SHARE:
            return super().direction(images, fooling, hiding, wrong, progress)
        to_fool, to_hide = unit(gradient(fooling, images, retain_graph=True)), unit(gradient(hiding, images))
        active = torch.where(per_image(wrong), to_hide, to_fool)
        other = torch.where(per_image(wrong), to_fool, to_hide)
        return active - dot(active, other).clamp(max=0) * other


ATTACK = Orthogonal
