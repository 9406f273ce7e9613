"""Random search in the style of Square Attack (Andriushchenko et al., arXiv 1912.00049)."""

import math

import torch

from bater.attacks.adaptive.attack import Attack, Attacker, Goal, Judgement
from bater.attacks.gradients import per_image
from bater.settings import AdaptiveSettings

# A square's side, as a share of the image's.
_FIRST_SIDE, _LAST_SIDE = 0.4, 0.1
# Of the squares, those that put the clean pixels back: a detector may notice changes of the full budget.
_RESTORING = 0.15
_SAFELY_WRONG = 0.01


class GradientFree(Attack):
    """Changes one random square of the image at each step, and keeps the change unless it is worse.

    Nearer to misclassified is better, and among misclassified images the lower score. Scores are only
    compared, so neither their scale nor their gradients matter. Each run starts near a guide.
    """

    needs_gradients = False

    def __init__(self, attacker: Attacker, goal: Goal, run: int) -> None:
        super().__init__(attacker, goal, run)
        self.point = self.held = goal.ball.project(self.guide())
        self.shortfall = self.score = self.point.new_full((len(self.point),), torch.inf)

    @staticmethod
    def length(settings: AdaptiveSettings) -> int:
        return settings.queries

    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        shortfall, score = (seen.margin(self.goal.labels) + _SAFELY_WRONG).clamp(min=0), seen.finite_score
        better = (shortfall < self.shortfall) | ((shortfall == self.shortfall) & (score <= self.score))
        self.held = torch.where(per_image(better), seen.images, self.held)
        self.shortfall = torch.where(better, shortfall, self.shortfall)
        self.score = torch.where(better, score, self.score)
        return self._proposal(_FIRST_SIDE * (_LAST_SIDE / _FIRST_SIDE) ** progress)

    def _proposal(self, share: float) -> torch.Tensor:
        ball, device = self.goal.ball, self.held.device
        count, channels, height, width = self.held.shape
        side = max(1, round(share * math.sqrt(height * width)))
        rows, columns = (_spans(count, length, side, device) for length in (height, width))
        square = rows[:, None, :, None] & columns[:, None, None, :]
        up = torch.rand(count, channels, 1, 1, device=device) < 0.5
        restore = per_image(torch.rand(count, device=device) < _RESTORING)
        fill = torch.where(restore, ball.clean, torch.where(up, ball.high, ball.low))
        # A square that changes nothing would waste a query.
        changes = (square & (ball.stored(fill) != self.held)).flatten(1).any(1)
        fill = torch.where(per_image(changes), fill, torch.where(up, ball.low, ball.high))
        return torch.where(square, fill, self.held)


def _spans(count: int, length: int, side: int, device: torch.device) -> torch.Tensor:
    """Return `count` masks of `length` places, each marking `side` in a row about a random centre."""
    offsets = torch.arange(length, device=device) - torch.randint(length, (count, 1), device=device)
    return (offsets >= -(side // 2)) & (offsets < side - side // 2)


ATTACK = GradientFree
