"""Attacking the witness alone. It is cheap, and no image evades unless it gets past the witness."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from bater.attacks.ball import Ball
from bater.attacks.gradients import gradient, per_image
from bater.attacks.pgd import AdamSteps
from bater.attacks.preprocessing import DifferentiablePreprocessing
from bater.detectors.detector import Detector
from bater.models.devices import has_bfloat16, mixed_precision
from bater.models.witness import RandomisedWitness, Witness
from bater.runtime.alarms import WITNESS
from bater.settings import Preprocessing

# Smaller networks gain nothing from bfloat16.
_LARGE = 2_000_000
# The share of the earlier mean that a randomised witness's running score keeps at each draw.
_KEPT = 0.9
# Adam's momentum and first step, for a witness that is fixed and for one that is random.
_FIXED_STEPS, _RANDOM_STEPS = (0.6, 1.0), (0.9, 0.3)

Scores = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class WitnessAlone:
    """Computes the score that the witness's alarm would give an original image for each answer.

    `rough` does so in bfloat16, where that is faster. A randomised witness draws afresh at every call.
    """

    exact: Scores
    rough: Scores
    is_random: bool

    @classmethod
    def of(cls, detector: Detector, preprocessing: Preprocessing | None) -> "WitnessAlone":
        assert detector.witness is not None
        witness, alarm = detector.witness.for_attacker(), detector.description.regression.alarms[WITNESS]
        preprocess, device = DifferentiablePreprocessing(preprocessing), detector.device

        def scores(network: Witness, rounded: bool) -> Scores:
            def of_images(images: torch.Tensor) -> torch.Tensor:
                inputs = preprocess(images)
                with mixed_precision(device, rounded):
                    return (-network(inputs).float() - alarm.centre) / alarm.scale

            return of_images

        exact, is_random = scores(witness, False), isinstance(witness, RandomisedWitness)
        if not has_bfloat16(device) or sum(each.numel() for each in witness.parameters()) < _LARGE:
            return cls(exact, exact, is_random)
        rough = scores(witness.in_bfloat16(), True)
        return cls(rough if is_random else exact, rough, is_random)  # rounding is lost in a draw's noise

    def adam(self, ball: Ball) -> AdamSteps:
        return AdamSteps(ball, *(_RANDOM_STEPS if self.is_random else _FIXED_STEPS))

    def running(self, before: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return the scores, or for a randomised witness their running mean, which no lucky draw decides."""
        return torch.where(before.isinf(), scores, scores.lerp(before, _KEPT)) if self.is_random else scores

    @torch.enable_grad()
    def descend(
        self, ball: Ball, targets: torch.Tensor, start: torch.Tensor, steps: int, enough: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Lower each image's score for its target, and return the best points with their scores.

        An image stops once its score is under `enough`. Adam's momentum averages over the random draws.
        """
        best, lowest = start.clone(), start.new_full((len(start),), torch.inf)
        rows, point, adam = torch.arange(len(start), device=start.device), start, self.adam(ball)
        for step in range(steps + 1):
            images = adam.ball.stored(point).requires_grad_()
            scores = self.rough(images).gather(1, targets[rows, None])[:, 0]
            seen = self.running(lowest[rows], scores.detach())
            better = (seen < lowest[rows]) | self.is_random
            best[rows] = torch.where(per_image(better), point, best[rows])
            lowest[rows] = torch.where(better, seen, lowest[rows])
            going = (lowest[rows] > enough).nonzero()[:, 0]
            if step == steps or not len(going):
                break
            point = adam(point, -gradient(scores, images), step / steps)[going]
            rows, adam = rows[going], adam.only(going)
        return best, lowest
