"""Attacking the deployed detector with one of `adaptive.attacks`."""

from pathlib import Path

from bater.attacks.adaptive.attempts import EvasionAttack, evasion_table
from bater.attacks.adaptive.methods import attack_named
from bater.attacks.adaptive.search import searching_attack
from bater.data.store import ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.settings import AdaptiveSettings, AttackSettings


def adaptive_attack(
    name: str, settings: AdaptiveSettings, detector: DefendedClassifier, clean: ImageTable
) -> EvasionAttack:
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
