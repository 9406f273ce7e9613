"""Attacking the deployed detector on a table of clean images."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from tqdm import tqdm

from bater.adaptive.attack import Attack, Attacker
from bater.adaptive.ball import Ball
from bater.adaptive.gradient_free import GradientFree
from bater.adaptive.guides import Guides
from bater.adaptive.joint import Joint
from bater.adaptive.matching import Matching
from bater.adaptive.orthogonal import Orthogonal
from bater.adaptive.search import budget, search
from bater.adaptive.selective import Selective
from bater.data.arrays import to_unit_range
from bater.data.store import EVALUATION, ImageTable, pixel_column, write_images
from bater.detectors.deployed import Detector
from bater.devices import seeded
from bater.progress import progress_bar
from bater.settings import AdaptiveSettings, AttackSettings

ATTACKS: dict[str, type[Attack]] = {
    "joint": Joint,
    "selective": Selective,
    "orthogonal": Orthogonal,
    "matching": Matching,
    "gradient_free": GradientFree,
}


def adaptive_table(
    name: str,
    settings: AdaptiveSettings,
    shared: AttackSettings,
    detector: Detector,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    """Write the attack's best try at each of the first evaluation images, with the deployed verdict."""
    if name not in ATTACKS:
        raise ValueError(f"No adaptive attack is called {name!r}.")
    kind, attacker = ATTACKS[name], Attacker(detector, Guides.from_fitting_side(detector, clean), settings)
    chosen = clean.column("side") == EVALUATION
    if settings.images:
        chosen &= chosen.cumsum() <= settings.images
    steps, batches = budget(kind, attacker), -(-int(chosen.sum()) // shared.batch_size)

    def pieces() -> Iterator[pa.Table]:
        # By steps, since one batch often holds all the images.
        with progress_bar(f"adaptive {name}", batches * steps, "step") as bar:
            for number, rows in enumerate(clean.batches(shared.batch_size, chosen)):
                advance = partial(_advance, bar, number * steps)
                with seeded(seed, f"adaptive/{name}/{number}", detector.classifier.device):
                    attacked = _attack_rows(kind, attacker, shared, rows, clean.pixels(rows), advance)
                advance(steps)
                yield attacked

    write_images(out, pieces(), replace(clean.info, dtype="uint8" if shared.round_to_8_bits else "float32"))


def _advance(bar: tqdm, before: int, step: int) -> None:
    bar.update(before + step - bar.n)


def _attack_rows(
    kind: type[Attack],
    attacker: Attacker,
    shared: AttackSettings,
    rows: pa.Table,
    pixels: np.ndarray,
    on_step: Callable[[int], None],
) -> pa.Table:
    detector, labels = attacker.detector, rows["label"].to_numpy()
    device = detector.classifier.device
    ball = Ball(to_unit_range(pixels, device), shared.eps, shared.round_to_8_bits)
    best = search(kind, attacker, ball, torch.tensor(labels, dtype=torch.int64, device=device), on_step)
    stored = ((best.images * 255).round().byte() if shared.round_to_8_bits else best.images).cpu().numpy()
    verdicts, change = detector.scan(stored), (best.images - ball.clean).flatten(1)
    evaded = (verdicts.label != labels) & ~verdicts.flagged
    columns = {
        "linf": change.abs().amax(1).cpu().numpy(),
        "l2": change.norm(dim=1).cpu().numpy(),
        "predicted": verdicts.label,
        "confidence": verdicts.confidence,
        "score": verdicts.score,
        "p_value": verdicts.p_value,
        "flagged": verdicts.flagged,
        "evaded": evaded,
        "source_correct": detector.scan(pixels).label == labels,
        "step": pa.array(best.steps.cpu().numpy(), mask=~evaded),
        "budget": np.full(len(rows), budget(kind, attacker)),
        "pixels": pixel_column(stored),
    }
    return pa.table({**{name: rows[name] for name in rows.column_names if name != "pixels"}, **columns})
