"""Attacking the deployed detector on a table of clean images."""

from pathlib import Path

import torch

from bater.adaptive.attack import Attack, Attacker
from bater.adaptive.ball import Ball
from bater.adaptive.gradient_free import GradientFree
from bater.adaptive.guides import Guides
from bater.adaptive.joint import Joint
from bater.adaptive.matching import Matching
from bater.adaptive.orthogonal import Orthogonal
from bater.adaptive.search import budget, search
from bater.adaptive.selective import Selective
from bater.adaptive.tries import Finder, OnStep, tries, write_tries
from bater.data.store import EVALUATION, ImageTable
from bater.detectors.guard import Guard
from bater.settings import AdaptiveSettings, AttackSettings

ATTACKS: dict[str, type[Attack]] = {
    "joint": Joint,
    "selective": Selective,
    "orthogonal": Orthogonal,
    "matching": Matching,
    "gradient_free": GradientFree,
}


def adaptive_finder(name: str, settings: AdaptiveSettings, detector: Guard, clean: ImageTable) -> Finder:
    if name not in ATTACKS:
        raise ValueError(f"No adaptive attack is called {name!r}.")
    kind, attacker = ATTACKS[name], Attacker(detector, Guides.from_fitting_side(detector, clean), settings)

    def find(ball: Ball, labels: torch.Tensor, on_step: OnStep) -> tuple[torch.Tensor, torch.Tensor]:
        best = search(kind, attacker, ball, labels, on_step)
        return best.images, best.steps

    return Finder(name, find, budget(kind, attacker))


def finder_table(
    finder: Finder,
    images: int,
    shared: AttackSettings,
    detector: Guard,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    """Write the best try at each of the first evaluation images."""
    write_tries(
        out, tries(finder, shared, detector, clean, clean.first(EVALUATION, images), seed), shared, clean
    )


def adaptive_table(
    name: str,
    settings: AdaptiveSettings,
    shared: AttackSettings,
    detector: Guard,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    finder = adaptive_finder(name, settings, detector, clean)
    finder_table(finder, settings.images, shared, detector, clean, seed, out)
