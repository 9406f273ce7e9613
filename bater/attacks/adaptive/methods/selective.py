"""Selective gradient descent (Bryniarski et al., arXiv 2106.15023)."""

import torch

from bater.attacks.adaptive.attack import Attack, Attacker, Goal, Judgement, score_unit
from bater.attacks.gradients import gradient
from bater.attacks.pgd import AdamSteps
from bater.models.margins import margin

# In log probability. It is small, so that the score, not the attack, decides which margin is best.
_SAFELY_WRONG = 0.05
_TIE_BREAK = 1e-6


class Selective(Attack):
    """Raises the target class's margin until an image is misclassified, and then lowers its score.

    The first run starts from the clean image, and each later one as near to a guide as the budget allows.
    """

    def __init__(self, attacker: Attacker, goal: Goal, run: int) -> None:
        super().__init__(attacker, goal, run)
        self.adam = AdamSteps(goal.ball)
        self.unit = score_unit(attacker.detector.calibration)
        self.point = self.start()

    def start(self) -> torch.Tensor:
        return self.goal.ball.project(self.guide()) if self.run else self.goal.ball.clean

    def step(self, seen: Judgement, progress: float) -> torch.Tensor:
        fooling = -margin(seen.log_probabilities, self.target)
        # Where the score is flat, as one made of counts is, the way on is deeper into the target class.
        hiding = seen.score / self.unit + _TIE_BREAK * fooling
        wrong = seen.margin(self.goal.labels) < -_SAFELY_WRONG
        direction = self.direction(seen.images, fooling, hiding, wrong, progress)
        return self.adam(self.point, -direction, progress)

    def direction(
        self,
        images: torch.Tensor,
        fooling: torch.Tensor,
        hiding: torch.Tensor,
        wrong: torch.Tensor,
        progress: float,
    ) -> torch.Tensor:
        """Return the gradient to descend: that of `hiding` where an image is `wrong`, else of `fooling`."""
        return gradient(torch.where(wrong, hiding, fooling), images)


ATTACK = Selective
