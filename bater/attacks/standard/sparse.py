"""Foolbox's attacks in the L1 and L0 norms, on the evaluation split alone, so that no fit can see them."""

from pathlib import Path

import torch

from bater.attacks.standard.methods.foolbox import FoolboxAttack
from bater.attacks.standard.run import write_attacked
from bater.data.store import EVALUATION, ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.settings import AttackSettings, ExtraAttackSettings

# The summed length of the L1 attack's steps in units of eps, as Foolbox's own ten steps have it.
_PATH_LENGTH = 2.0


def sparse_attack(name: str, settings: AttackSettings) -> FoolboxAttack:
    """Build `sparse_l1` (sparse L1 descent within `l1_eps`) or `sparse_l0` (FMN: fewest changed values)."""
    own = settings.sparse
    if name == "sparse_l1":
        options = {"steps": own.steps, "rel_stepsize": max(_PATH_LENGTH / own.steps, 0.1)}
        described = {"foolbox": "SparseL1DescentAttack", "eps": own.l1_eps, "options": options}
    else:
        described = {"foolbox": "L0FMNAttack", "options": {"steps": own.steps}}
    extra = ExtraAttackSettings.model_validate({**described, "draws": own.draws})
    return FoolboxAttack(name, settings.model_copy(update={"extra": {name: extra}}), torch.empty(0))


def sparse_table(
    name: str, settings: AttackSettings, network: BayesianNetwork, clean: ImageTable, seed: int, out: Path
) -> None:
    """Write to `out` one attacked copy of each of the first `attack.sparse.images` evaluation images."""
    chosen = clean.first(EVALUATION, settings.sparse.images, settings.protect)
    write_attacked(sparse_attack(name, settings), chosen, settings, network, clean, seed, out)
