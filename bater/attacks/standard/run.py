"""Attacking the classifier on the fitting and evaluation splits."""

from pathlib import Path

import numpy as np

from bater.attacks.runner import AttackRunner
from bater.attacks.standard.attack import Attack
from bater.attacks.standard.methods import make_attack
from bater.core.progress import counted
from bater.data.store import EVALUATION, FIT, ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.models.tensors import to_unit_range
from bater.settings import AttackSettings

_STARTING_IMAGES = 256


def attack_table(
    name: str, settings: AttackSettings, network: BayesianNetwork, clean: ImageTable, seed: int, out: Path
) -> None:
    """Write to `out` one attacked copy of each chosen image. A copy stays in the split of its source."""
    # From the fitting split, or the detector would be fitted on images that calibrate or judge it.
    starts = next(clean.batches(_STARTING_IMAGES, clean.first(FIT, _STARTING_IMAGES), files=False))
    attack = make_attack(name, settings, to_unit_range(clean.pixels(starts), network.device))
    splits = clean.column("side")
    at_stake = clean.first(FIT, 0, settings.protect)
    if EVALUATION in splits:  # `bater.fit` makes none
        at_stake |= clean.first(EVALUATION, 0, settings.protect)
    chosen = choose_targets(np.where(at_stake, splits, ""), settings.of(name).images)
    write_attacked(attack, chosen, settings, network, clean, seed, out)


def write_attacked(
    attack: Attack,
    chosen: np.ndarray,
    settings: AttackSettings,
    network: BayesianNetwork,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    """Write to `out` an attacked copy of each image that the mask `chosen` marks."""
    runner = AttackRunner(clean, settings, seed, network.device)
    batches = runner.batches(
        lambda images, labels: (attack(network, images, labels), {}),
        network.differentiable,
        chosen,
        f"attack/{attack.name}",
        on_cluster=True,
    )
    runner.write(out, counted(batches, f"attack {attack.name}", int(chosen.sum())))


def choose_targets(splits: np.ndarray, limit: int) -> np.ndarray:
    """Return a mask of `limit` images to attack (0 for all), shared pro rata by fitting and evaluation."""
    fit, evaluation = np.flatnonzero(splits == FIT), np.flatnonzero(splits == EVALUATION)
    count = min(limit or len(splits), len(fit) + len(evaluation))
    share = round(count * len(fit) / (len(fit) + len(evaluation)))
    # Rounding must not leave a split without images.
    fitting = max(min(1, len(fit)), min(share, count - min(1, len(evaluation))))
    chosen = np.zeros(len(splits), bool)
    chosen[fit[:fitting]] = chosen[evaluation[: count - fitting]] = True
    return chosen
