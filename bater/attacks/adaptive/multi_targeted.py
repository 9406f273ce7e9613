"""The multi-targeted attack (Gowal et al., arXiv 1910.09338), and a check for masked gradients.

It runs last, on the images that no other attack got past the detector. It tries every likely wrong class as a
target, and gives the most promising ones more steps by successive halving.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn.functional import cosine_similarity

from bater.attacks.adaptive.attack import Attacker, Goal, Judgement, score_unit
from bater.attacks.adaptive.attempts import EvasionAttack, Found, OnStep, attempts
from bater.attacks.adaptive.methods.selective import Selective
from bater.attacks.adaptive.methods.witness import WitnessFirst
from bater.attacks.adaptive.search import BestIterates, attacker_of, run_once, start_search
from bater.attacks.adaptive.survivors import find_survivors
from bater.attacks.ball import Ball
from bater.attacks.gradients import gradient, per_image
from bater.attacks.pgd import AdamSteps
from bater.attacks.runner import AttackRunner
from bater.data.store import ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.settings import MULTI_TARGETED, AdaptiveSettings, AttackSettings

_DIRECTIONS = 16
_LEVEL = 1 / 255
# The second round takes this many of the best targets, each for this multiple of the first round's steps.
_PROMISING, _LONGER = 3, 2
# The shares of the waiting images that each long run takes, the nearest to evading first. A few images cost
# little more than one, so it never takes fewer.
_LONG_RUNS, _FEWEST_IMAGES = (1, 1 / 2, 1 / 4), 10
# The last images lie in narrow valleys of the score, where a low momentum goes back and forth.
_MOMENTUM, _FIRST_STEP = 0.95, 0.2
# Added to the margin of an image that is still classified correctly, which ranks it behind all others.
_STILL_CORRECT = 1e4
# Against a trained witness, longer runs go only where the gap is under this share of the clean image's.
_REACH = 0.15


@torch.no_grad()
def gradient_agreement(
    detector: DefendedClassifier, images: torch.Tensor, labels: torch.Tensor
) -> torch.Tensor:
    """Measure for each image how well the gradients predict the effect of random steps of one grey level.

    It is the cosine between predicted and real changes, for the margin or the score, whichever is lower. It
    is near 1 where the gradients are true, and near 0 where they are missing, shattered or made up.
    """

    def random_step() -> torch.Tensor:
        return _LEVEL * (2 * torch.randint_like(images, 2) - 1)

    def outputs(points: torch.Tensor) -> torch.Tensor:
        seen = Judgement.of(detector, points)
        return torch.stack([seen.margin(labels), seen.score])

    # An attack ends on a kink or a bound, where even a true gradient holds on one side only.
    centre = (images + random_step()).clamp(_LEVEL, 1 - _LEVEL)
    with torch.enable_grad():
        tracked = centre.clone().requires_grad_()
        slopes = torch.stack([gradient(each, tracked, retain_graph=True) for each in outputs(tracked)])
    predicted, real = [], []
    for _ in range(_DIRECTIONS):
        up, down = ((centre + sign * step).clamp(0, 1) for step in [random_step()] for sign in (1, -1))
        predicted.append((slopes * (up - down)).flatten(2).sum(2))
        real.append(outputs(up) - outputs(down))
    return (
        cosine_similarity(torch.stack(predicted), torch.stack(real), dim=0, eps=1e-20).nan_to_num(0).amin(0)
    )


@dataclass(frozen=True)
class Round:
    """One round: `steps` towards each of the best `targets`, for the `share` of images nearest to evading."""

    targets: int
    steps: int
    share: float = 1


def rounds(settings: AdaptiveSettings, classes: int) -> list[Round]:
    """Plan a short run for each target, longer runs for the best few, and long runs for the best."""
    targets, longer = min(settings.targets, classes - 1), min(_LONGER * settings.steps, settings.long_steps)
    long = [Round(1, settings.long_steps, share) for share in _LONG_RUNS]
    return [Round(targets, settings.steps), Round(min(_PROMISING, targets), longer), *long]


class Targeted(Selective):
    """Runs selective gradient descent from given points towards given classes."""

    def __init__(self, attacker: Attacker, goal: Goal, targets: torch.Tensor, points: torch.Tensor) -> None:
        super().__init__(attacker, goal, run=0)
        self.target, self.point = targets, points
        self.adam = AdamSteps(goal.ball, _MOMENTUM, _FIRST_STEP)


class MultiTargeted:
    """Runs the multi-targeted attack on one batch.

    `targets`, `points` and `gaps` are images x targets. A gap is how far the best point towards that target
    is from evading: its score's lead over the threshold, in units of `score_unit`.
    """

    def __init__(self, attacker: Attacker, ball: Ball, labels: torch.Tensor) -> None:
        self.attacker, self.rounds = attacker, rounds(attacker.settings, len(attacker.detector.classes))
        self.best, self.goal, self.waiting = start_search(attacker.detector, ball, labels)
        self.targets = self.goal.rivals[:, : self.rounds[0].targets]
        self.points = torch.stack(
            [ball.project(attacker.guides.near(ball, each, 1)) for each in self.targets.T], 1
        )
        self.gaps = ball.clean.new_full(self.targets.shape, torch.inf)
        self.gaps_before_last_round = self.gaps.amin(1)
        self.first_gaps = self.gaps.clone()
        if attacker.witness is not None and not attacker.witness.is_random:
            calibration = attacker.detector.calibration
            with torch.no_grad():
                leads = attacker.witness.rough(ball.clean).gather(1, self.targets) - calibration.threshold
            self.first_gaps = (leads / score_unit(calibration)).clamp(min=1)

    def run(self, on_step: OnStep) -> BestIterates:
        done = 0
        for each in self.rounds if self.goal.ball.eps else []:
            self.gaps_before_last_round = self.gaps.amin(1)
            for places in self.gaps.argsort(dim=1, stable=True).T[: each.targets]:
                nearest = self.waiting[self._within_reach(places)]
                nearest = nearest[self.gaps[nearest].amin(1).argsort(stable=True)]
                rows = nearest[: max(_FEWEST_IMAGES, math.ceil(each.share * len(nearest)))]
                if len(rows):
                    left = self._run_towards(rows, places, range(done + 1, done + each.steps + 1), on_step)
                    self.waiting = torch.cat([left, self.waiting[~torch.isin(self.waiting, rows)]])
                done += each.steps
        return self.best

    @property
    def still_improving(self) -> torch.Tensor:
        """Whether the last run closed half of an image's gap or more, so that another like it may evade."""
        gaps = self.gaps.amin(1)
        return (gaps < _STILL_CORRECT) & (2 * gaps <= self.gaps_before_last_round)

    def _run_towards(
        self, rows: torch.Tensor, places: torch.Tensor, steps: range, on_step: OnStep
    ) -> torch.Tensor:
        """Run once from the best points towards the targets at `places`. Return the rows yet to evade."""
        calibration = self.attacker.detector.calibration
        threshold, unit = calibration.threshold, score_unit(calibration)

        @torch.no_grad()
        def offer(rows: torch.Tensor, seen: Judgement, step: int) -> torch.Tensor:
            own, margin = (rows, places[rows]), seen.margin(self.goal.labels[rows])
            lead = ((seen.finite_score - threshold) / unit).clamp(max=_STILL_CORRECT - 1)
            gaps = torch.where(margin < 0, lead, _STILL_CORRECT + margin)
            self.points[own] = torch.where(per_image(gaps < self.gaps[own]), seen.images, self.points[own])
            self.gaps[own] = gaps.fmin(self.gaps[own])
            return self.best.offer(rows, seen, step)

        own = rows, places[rows]
        goal, start = self.goal.only(rows), (self.targets[own], self.points[own])
        if self.attacker.witness is None:
            return run_once(Targeted(self.attacker, goal, *start), rows, steps, offer, on_step)
        attack = WitnessFirst(self.attacker, goal, 0, start, len(steps))
        # Where the witness alone holds, no step is taken on the whole detector, and its score is the gap.
        self.points[own], self.gaps[own] = attack.point, ((attack.doubt - threshold) / unit).clamp(min=0)
        return run_once(attack, rows, steps, offer, on_step)

    def _within_reach(self, places: torch.Tensor) -> torch.Tensor:
        """Return for each waiting image whether its target is untried, or a longer run may yet reach it."""
        gaps = self.gaps[self.waiting, places[self.waiting]]
        return gaps.isinf() | (gaps < _REACH * self.first_gaps[self.waiting, places[self.waiting]])


def multi_targeted_attack(
    settings: AdaptiveSettings, detector: DefendedClassifier, clean: ImageTable
) -> EvasionAttack:
    """Build the multi-targeted attack, with columns that show whether more effort would find more evasions.

    `late` marks an evasion in the last long run, and `improving` is `MultiTargeted.still_improving`.
    """
    attacker = attacker_of(detector, clean, settings)
    budget = sum(each.targets * each.steps for each in rounds(settings, len(detector.classes)))

    def run(ball: Ball, labels: torch.Tensor, on_step: OnStep) -> Found:
        search = MultiTargeted(attacker, ball, labels)
        best = search.run(on_step)
        columns = {
            "late": budget - best.steps < settings.long_steps,
            "improving": search.still_improving,
            "gradient_agreement": gradient_agreement(attacker.detector, best.images, labels),
        }
        return Found(best.images, best.steps, columns)

    return EvasionAttack(MULTI_TARGETED, run, budget)


def survivors_table(
    earlier: Mapping[str, Path],
    settings: AdaptiveSettings,
    shared: AttackSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    """Write to `out` the multi-targeted attack's attempts at the images that `earlier` attacks left."""
    tables = {name: ImageTable(path) for name, path in earlier.items()}
    chosen = find_survivors(tables, clean)
    if chosen.any():
        attack = multi_targeted_attack(settings, detector, clean)
        batches = attempts(attack, shared, detector, clean, chosen, seed)
    else:
        batches = iter([next(iter(tables.values())).file.schema_arrow.empty_table()])
    AttackRunner(clean, shared, seed, detector.device).write(out, batches)
