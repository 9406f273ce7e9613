"""The loop that every adaptive attack runs in."""

import torch

from bater.attacks.adaptive.attack import Attack, Attacker, Goal
from bater.attacks.adaptive.attempts import EvasionAttack, OnStep
from bater.attacks.adaptive.guides import Guides
from bater.attacks.adaptive.judgement import Judgement, score_unit
from bater.attacks.adaptive.served import as_attacked
from bater.attacks.ball import Ball
from bater.attacks.gradients import per_image
from bater.data.store import ImageTable
from bater.detectors.calibration import Calibration
from bater.detectors.defended import DefendedClassifier
from bater.settings import AdaptiveSettings

# In another batch an image's sums are rounded otherwise, which must not undo an evasion.
SAFETY = 1e-3


class BestIterates:
    """For each image, the misclassified iterate of the lowest score, or else the last one, and its step."""

    def __init__(self, clean: torch.Tensor, labels: torch.Tensor, calibration: Calibration) -> None:
        self.images = clean.clone()
        self.steps = torch.zeros_like(labels)
        self._labels = labels
        self._scores = clean.new_full((len(clean),), torch.inf)
        self._threshold, self._unit = calibration.threshold, score_unit(calibration)

    @torch.no_grad()
    def offer(self, rows: torch.Tensor, seen: Judgement, step: int, safety: float = SAFETY) -> torch.Tensor:
        """Keep what is better. Returns the places in `rows` of the images that have yet to evade."""
        wrong = seen.margin(self._labels[rows]) < -safety
        scores, before = torch.where(wrong, seen.finite_score, torch.inf), self._scores[rows]
        better = (scores < before) | before.isinf()
        self.images[rows] = torch.where(per_image(better), seen.images, self.images[rows])
        self.steps[rows] = torch.where(better, step, self.steps[rows])
        self._scores[rows] = scores.minimum(before)
        return (scores > self._threshold - safety * self._unit).nonzero()[:, 0]


def searching_attack(
    name: str, kind: type[Attack], settings: AdaptiveSettings, detector: DefendedClassifier, clean: ImageTable
) -> EvasionAttack:
    """`search` with attacks of this kind, and with guides from the fitting split of `clean`."""
    attacker = Attacker(as_attacked(detector, clean), Guides.from_fitting_split(detector, clean), settings)

    def run(ball: Ball, labels: torch.Tensor, on_step: OnStep) -> tuple[torch.Tensor, torch.Tensor]:
        best = search(kind, attacker, ball, labels, on_step)
        return best.images, best.steps

    return EvasionAttack(name, run, settings.restarts * kind.length(settings))


def search(
    kind: type[Attack],
    attacker: Attacker,
    ball: Ball,
    labels: torch.Tensor,
    on_step: OnStep = lambda step: None,
) -> BestIterates:
    """Attack one batch. A step is one judged iterate, and the clean image is step 0."""
    detector, length = attacker.detector, kind.length(attacker.settings)
    best = BestIterates(ball.clean, labels, detector.calibration)
    with torch.no_grad():
        clean = Judgement(ball.clean, *detector.judge(ball.clean))
    rows = best.offer(torch.arange(len(labels), device=labels.device), clean, 0, safety=0)
    goal = Goal(ball, labels, clean.log_probabilities)
    for run in range(attacker.settings.restarts if ball.eps else 0):
        if not len(rows):
            break
        attack = kind(attacker, goal.only(rows), run)
        for step in range(1, length + 1):
            with torch.set_grad_enabled(kind.needs_gradients):
                images = attack.goal.ball.stored(attack.point).requires_grad_(kind.needs_gradients)
                seen = Judgement(images, *detector.judge(images))
                waiting = best.offer(rows, seen, run * length + step)
                if step < length and len(waiting):
                    # The point itself is never rounded, so steps of less than 1/255 add up.
                    attack.point = attack.goal.ball.project(attack.step(seen, (step - 1) / length).detach())
            del seen  # with whatever is left of its graph, before the next is built
            on_step(run * length + step)
            if len(waiting) < len(rows):
                rows, attack = rows[waiting], attack.only(waiting)
            if not len(rows):
                break
    return best
