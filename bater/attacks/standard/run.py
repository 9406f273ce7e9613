"""Attacking a table of clean images."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from bater.attacks.standard.extra import ExtraAttack
from bater.attacks.standard.methods import Attack, make_attack
from bater.attacks.stored import as_stored, change_sizes, stored_dtype
from bater.core.cluster import in_order
from bater.core.devices import seeded
from bater.core.progress import counted
from bater.data.arrays import to_unit_range
from bater.data.store import EVALUATION, FIT, ImageTable, pixel_column, write_images
from bater.networks.bayesian import BayesianNetwork
from bater.settings import STANDARD_ATTACKS, AttackSettings

_STARTING_IMAGES = 256


def attack_table(
    name: str, settings: AttackSettings, network: BayesianNetwork, clean: ImageTable, seed: int, out: Path
) -> None:
    """Write one attacked copy of each chosen image, on its source's side, with the size of the change."""
    if name in STANDARD_ATTACKS:
        attack = make_attack(name, settings)
    else:
        # Of the fitting side, or the detector would be fitted on images that calibrate or judge it.
        starts = next(clean.batches(_STARTING_IMAGES, clean.column("side") == FIT))
        others = to_unit_range(clean.pixels(starts), network.device)
        attack = ExtraAttack(name, settings.extra[name], settings.round_to_8_bits, others)
    chosen, info = choose_targets(clean.column("side"), attack.images), clean.info

    def attacked(shard: tuple[int, pa.Table]) -> pa.Table:
        number, rows = shard
        with seeded(seed, f"attack/{name}/{number}", network.device):
            return _attack_rows(attack, network, rows, info.pixels(rows))

    pieces = in_order(
        attacked, enumerate(clean.batches(settings.batch_size, chosen)), network.device.type == "cuda"
    )
    stored = replace(info, dtype=stored_dtype(settings.round_to_8_bits))
    write_images(out, counted(pieces, f"attack {name}", int(chosen.sum())), stored)


def choose_targets(sides: np.ndarray, limit: int) -> np.ndarray:
    """Mark `limit` images, or with 0 all, of the fitting and evaluation sides, in their proportions."""
    fit, evaluation = np.flatnonzero(sides == FIT), np.flatnonzero(sides == EVALUATION)
    count = min(limit or len(sides), len(fit) + len(evaluation))
    share = round(count * len(fit) / (len(fit) + len(evaluation)))
    # Rounding must not leave a side without images.
    fitting = max(min(1, len(fit)), min(share, count - min(1, len(evaluation))))
    chosen = np.zeros(len(sides), bool)
    chosen[fit[:fitting]] = chosen[evaluation[: count - fitting]] = True
    return chosen


def _attack_rows(attack: Attack, network: BayesianNetwork, rows: pa.Table, pixels: np.ndarray) -> pa.Table:
    images = to_unit_range(pixels, network.device)
    attacked = attack(network, images, torch.tensor(rows["label"].to_numpy(), device=network.device))
    pixels = as_stored(attacked, attack.round_to_8_bits)
    kept = {name: rows[name] for name in rows.column_names if name != "pixels"}
    return pa.table({**kept, **change_sizes(images, attacked), "pixels": pixel_column(pixels)})
