"""Projected gradient ascent within an L-inf or L2 budget."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from bater.core.gradients import gradient, spread, unit
from bater.settings.base import Norm

Objective = Callable[[torch.Tensor], torch.Tensor]

# The length of the whole path, in budgets: enough to cross the ball from any start.
_PATH = 2.5


@dataclass(frozen=True)
class Budget:
    norm: Norm
    eps: float

    def steepest(self, gradients: torch.Tensor) -> torch.Tensor:
        """The change of size eps that gains most, to first order."""
        return self.eps * (gradients.sign() if self.norm == "linf" else unit(gradients))

    def project(self, clean: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        change = images - clean
        if self.norm == "linf":
            return (clean + change.clamp(-self.eps, self.eps)).clamp(0, 1)
        lengths = spread(change.flatten(1).norm(dim=1))
        return (clean + change * (self.eps / lengths.clamp(min=max(self.eps, 1e-12)))).clamp(0, 1)

    def random(self, clean: torch.Tensor) -> torch.Tensor:
        if self.norm == "linf":
            return self.project(clean, clean + self.eps * (2 * torch.rand_like(clean) - 1))
        radii = self.eps * torch.rand_like(clean[:, :1, :1, :1])
        return self.project(clean, clean + radii * unit(torch.randn_like(clean)))


def odds_against(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """log (1 - p) / p for each label. It climbs the way the NLL does, and never rounds to a flat 0."""
    others = logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1)
    return others - logits.gather(1, labels[:, None])[:, 0]


def slope(objective: Objective, images: torch.Tensor) -> torch.Tensor:
    with torch.enable_grad():
        images = images.detach().requires_grad_().view_as(images)  # the FLOP counter cannot follow a leaf
        return gradient(objective(images), images)


def ascend(
    objective: Objective, clean: torch.Tensor, start: torch.Tensor, budget: Budget, steps: int
) -> torch.Tensor:
    """Steps shrink evenly: long first ones cross the ball, and short last ones settle."""
    point = start
    for step in range(steps):
        gradients = slope(objective, point)
        if budget.norm == "l2":  # a pixel that is pressed against black or white would use up length
            gradients = gradients.masked_fill(torch.where(gradients > 0, point >= 1, point <= 0), 0)
        size = _PATH * 2 * (steps - step) / (steps * (steps + 1))
        point = budget.project(clean, point + size * budget.steepest(gradients))
    return point
