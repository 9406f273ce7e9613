"""Orthogonal gradient descent (Bryniarski et al., arXiv 2106.15023)."""

import torch

from bater.adaptive.batch import dot, spread
from bater.adaptive.descent import movable, unit
from bater.adaptive.judgement import Judgement, gradient
from bater.adaptive.selective import Selective


class Orthogonal(Selective):
    def direction(self, seen: Judgement, lead: torch.Tensor, wrong: torch.Tensor) -> torch.Tensor:
        fooling = gradient(-lead, seen.images, again=True)
        hiding = gradient(seen.score, seen.images)
        active = unit(torch.where(spread(wrong), hiding, fooling))
        other = unit(torch.where(spread(wrong), fooling, hiding))
        return unit(active - dot(active, other) * other)
