"""Two more attackers: one who must reach a chosen class, and one who has the source but no fitted file."""

from copy import copy
from dataclasses import replace
from pathlib import Path

import torch

from bater.attacks.adaptive.attack import Attacker
from bater.attacks.adaptive.attempts import EvasionAttack, Found, OnStep, evasion_table
from bater.attacks.adaptive.methods.witness import WitnessFirst
from bater.attacks.adaptive.search import attacker_of, search
from bater.attacks.ball import Ball
from bater.data.store import ImageTable
from bater.detectors.detector import Detector
from bater.runtime.calibration import Calibration
from bater.settings import AdaptiveSettings, Settings


def attacker_from_source(own: Detector, photos: ImageTable, settings: AdaptiveSettings) -> Attacker:
    """Return an attacker who works on a detector of their `own`, which was fitted on their `photos`.

    They cannot know how the real one differs. So they try every image, and aim not just under the threshold
    but at the score of a typical clean image.
    """
    strict = copy(own)
    strict.calibration = Calibration(own.calibration.judged, 0.5)
    guides = attacker_of(own, photos, settings).guides
    return replace(attacker_of(strict, photos, settings, guides), thorough=True)


def attack_with_goal(name: str, attacker: Attacker, chosen_class: bool) -> EvasionAttack:
    """Build the attack that seeks any wrong class, or with `chosen_class` one that is drawn at random."""
    classes = len(attacker.detector.classes)

    def run(ball: Ball, labels: torch.Tensor, on_step: OnStep) -> Found:
        targets = (labels + torch.randint_like(labels, 1, classes)) % classes if chosen_class else None
        best = search(WitnessFirst, attacker, ball, labels, on_step, targets)
        return Found(best.images, best.steps, {} if targets is None else {"target": targets})

    return EvasionAttack(name, run, attacker.settings.restarts * attacker.settings.steps)


def goal_table(
    name: str, attacker: Attacker, detector: Detector, clean: ImageTable, settings: Settings, out: Path
) -> None:
    """Write to `out` the detector's verdicts on the attempts of `name`, one of `OTHER_ATTACKERS`."""
    attack = attack_with_goal(name, attacker, name.endswith("chosen_class"))
    evasion_table(attack, settings.adaptive.images, settings.attack, detector, clean, settings.seed, out)
