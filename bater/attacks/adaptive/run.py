"""Attacking the deployed detector on a table of clean images."""

from pathlib import Path

import torch

from bater.attacks.adaptive.attack import Attack, Attacker
from bater.attacks.adaptive.attempts import EvasionAttack, OnStep, tries, write_attempts
from bater.attacks.adaptive.gradient_free import GradientFree
from bater.attacks.adaptive.guides import Guides
from bater.attacks.adaptive.joint import Joint
from bater.attacks.adaptive.matching import Matching
from bater.attacks.adaptive.orthogonal import Orthogonal
from bater.attacks.adaptive.search import budget, search
from bater.attacks.adaptive.selective import Selective
from bater.attacks.ball import Ball
from bater.data.store import EVALUATION, ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.settings import AdaptiveSettings, AttackSettings

ATTACKS: dict[str, type[Attack]] = {
    "joint": Joint,
    "selective": Selective,
    "orthogonal": Orthogonal,
    "matching": Matching,
    "gradient_free": GradientFree,
}


def adaptive_attack(
    name: str, settings: AdaptiveSettings, detector: DefendedClassifier, clean: ImageTable
) -> EvasionAttack:
    if name not in ATTACKS:
        raise ValueError(f"No adaptive attack is called {name!r}.")
    kind, attacker = ATTACKS[name], Attacker(detector, Guides.from_fitting_split(detector, clean), settings)

    def find(ball: Ball, labels: torch.Tensor, on_step: OnStep) -> tuple[torch.Tensor, torch.Tensor]:
        best = search(kind, attacker, ball, labels, on_step)
        return best.images, best.steps

    return EvasionAttack(name, find, budget(kind, attacker))


def evasion_table(
    finder: EvasionAttack,
    images: int,
    shared: AttackSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    """Write the best try at each of the first evaluation images."""
    write_attempts(
        out, tries(finder, shared, detector, clean, clean.first(EVALUATION, images), seed), shared, clean
    )


def adaptive_table(
    name: str,
    settings: AdaptiveSettings,
    shared: AttackSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    finder = adaptive_attack(name, settings, detector, clean)
    evasion_table(finder, settings.images, shared, detector, clean, seed, out)
