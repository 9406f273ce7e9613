"""The loop that every adaptive attack runs in."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from bater.attacks.adaptive.attack import Attack, Attacker, Goal, Guides, Judgement, as_attacked, score_unit
from bater.attacks.adaptive.attempts import EvasionAttack, Found, OnStep, evasion_table
from bater.attacks.adaptive.methods import attack_named
from bater.attacks.adaptive.witness_alone import WitnessAlone
from bater.attacks.ball import Ball
from bater.attacks.gradients import per_image
from bater.data.store import ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.detectors.detector import Detector
from bater.runtime.calibration import Calibration
from bater.settings import AdaptiveSettings, AttackSettings

# In another batch an image's sums are rounded otherwise, which must not undo an evasion.
SAFETY = 1e-3

# As `BestIterates.offer`.
Offer = Callable[[torch.Tensor, Judgement, int], torch.Tensor]


class BestIterates:
    """Keeps each image's misclassified iterate with the lowest score, or else its last, and the step.

    With `targets`, only an iterate that gets its target counts as misclassified.
    """

    def __init__(
        self,
        clean: torch.Tensor,
        labels: torch.Tensor,
        calibration: Calibration,
        targets: torch.Tensor | None = None,
    ) -> None:
        self.images = clean.clone()
        self.steps = torch.zeros_like(labels)
        self._labels, self._targets = labels, targets
        self._scores = clean.new_full((len(clean),), torch.inf)
        self._threshold, self._unit = calibration.threshold, score_unit(calibration)

    @torch.no_grad()
    def offer(self, rows: torch.Tensor, seen: Judgement, step: int, safety: float = SAFETY) -> torch.Tensor:
        """Keep the iterates that beat the best so far. Return the places in `rows` that have yet to evade."""
        targets = self._targets
        wrong = (-seen.margin(self._labels[rows]) if targets is None else seen.margin(targets[rows])) > safety
        scores, before = torch.where(wrong, seen.finite_score, torch.inf), self._scores[rows]
        better = (scores < before) | before.isinf()
        self.images[rows] = torch.where(per_image(better), seen.images, self.images[rows])
        self.steps[rows] = torch.where(better, step, self.steps[rows])
        self._scores[rows] = scores.minimum(before)
        return (scores > self._threshold - safety * self._unit).nonzero()[:, 0]


def attacker_of(
    detector: DefendedClassifier, clean: ImageTable, settings: AdaptiveSettings, guides: Guides | None = None
) -> Attacker:
    """Return an attacker, whose guides by default come from the fitting split of `clean`."""
    attacker = Attacker(
        as_attacked(detector, clean), guides or Guides.from_fitting_split(detector, clean), settings
    )
    if not isinstance(detector, Detector) or detector.witness is None:
        return attacker
    witness = WitnessAlone.of(detector, clean.info.preprocessing)
    return replace(attacker, witness=witness, without_witness=as_attacked(detector.with_witness(None), clean))


def searching_attack(
    name: str,
    kind: type[Attack],
    settings: AdaptiveSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    thorough: bool = False,
) -> EvasionAttack:
    """Build the attack that runs `search` with this kind. `late` marks an evasion in a run's last half."""
    attacker = replace(attacker_of(detector, clean, settings), thorough=thorough)
    length = kind.length(settings)

    def run(ball: Ball, labels: torch.Tensor, on_step: OnStep) -> Found:
        best = search(kind, attacker, ball, labels, on_step)
        late = (best.steps > 0) & (2 * ((best.steps - 1) % length + 1) > length)
        return Found(best.images, best.steps, {"late": late})

    return EvasionAttack(name, run, settings.restarts * length)


def search(
    kind: type[Attack],
    attacker: Attacker,
    ball: Ball,
    labels: torch.Tensor,
    on_step: OnStep = lambda step: None,
    targets: torch.Tensor | None = None,
) -> BestIterates:
    """Attack one batch, with restarts, and return the best iterates. The clean image counts as step 0.

    With `targets`, each image must get that class.
    """
    length = kind.length(attacker.settings)
    best, goal, rows = start_search(attacker.detector, ball, labels, targets)
    for run in range(attacker.settings.restarts if ball.eps else 0):
        if not len(rows):
            break
        steps = range(run * length + 1, (run + 1) * length + 1)
        rows = run_once(kind(attacker, goal.only(rows), run), rows, steps, best.offer, on_step)
    return best


@torch.no_grad()
def start_search(
    detector: DefendedClassifier, ball: Ball, labels: torch.Tensor, targets: torch.Tensor | None = None
) -> tuple[BestIterates, Goal, torch.Tensor]:
    """Judge the clean images, and return them as the best iterates, the goal, and the rows yet to evade."""
    best = BestIterates(ball.clean, labels, detector.calibration, targets)
    clean = Judgement.of(detector, ball.clean)
    rows = best.offer(torch.arange(len(labels), device=labels.device), clean, 0, safety=0)
    goal = Goal(ball, labels, clean.log_probabilities)
    if targets is not None:
        goal.rivals = targets[:, None]
    return best, goal, rows


def run_once(attack: Attack, rows: torch.Tensor, steps: range, offer: Offer, on_step: OnStep) -> torch.Tensor:
    """Run the attack once on these rows, pass each iterate to `offer`, and return the rows yet to evade."""
    hopeless = rows[:0]
    if (hopeful := attack.hopeful) is not None:
        hopeless, rows, attack = rows[~hopeful], rows[hopeful], attack.only(hopeful)
    for done, step in enumerate(steps if len(rows) else ()):
        with torch.set_grad_enabled(attack.needs_gradients):
            images = attack.goal.ball.stored(attack.point).requires_grad_(attack.needs_gradients)
            seen = attack.judge(images)
            waiting = offer(rows, seen, step)
            if step != steps[-1] and len(waiting):
                # The point itself is never rounded, so steps of less than 1/255 add up.
                attack.point = attack.goal.ball.project(attack.step(seen, done / len(steps)).detach())
        del seen  # with whatever is left of its graph, before the next is built
        on_step(step)
        if len(waiting) < len(rows):
            rows, attack = rows[waiting], attack.only(waiting)
        if not len(rows):
            break
    return torch.cat([rows, hopeless])


def adaptive_attack(
    name: str, settings: AdaptiveSettings, detector: DefendedClassifier, clean: ImageTable
) -> EvasionAttack:
    """Build the adaptive attack that `adaptive.attacks` calls `name`."""
    return searching_attack(name, attack_named(name), settings, detector, clean)


def adaptive_table(
    name: str,
    settings: AdaptiveSettings,
    shared: AttackSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    """Write to `out` the attack's best attempt at each of `settings.images` evaluation images."""
    attack = adaptive_attack(name, settings, detector, clean)
    evasion_table(attack, settings.images, shared, detector, clean, seed, out)
