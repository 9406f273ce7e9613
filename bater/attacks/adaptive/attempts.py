"""A table of an attack's best try at each clean image, with the deployed verdict on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from tqdm import tqdm

from bater.attacks.ball import Ball
from bater.attacks.stored import as_stored, change_sizes, stored_dtype
from bater.core.devices import seeded
from bater.core.progress import progress_bar
from bater.data.arrays import to_unit_range
from bater.data.store import ImageTable, pixel_column, write_images
from bater.detectors.defended import DefendedClassifier
from bater.settings import AttackSettings

OnStep = Callable[[int], object]


@dataclass(frozen=True)
class EvasionAttack:
    """`find` returns an image for each of a batch, and the step of `budget` that gave it.

    An attack that does not tell its steps has a budget of 0.
    """

    name: str
    find: Callable[[Ball, torch.Tensor, OnStep], tuple[torch.Tensor, torch.Tensor]]
    budget: int = 0


def tries(
    finder: EvasionAttack,
    shared: AttackSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    chosen: np.ndarray,
    seed: int,
) -> Iterator[pa.Table]:
    steps, batches = max(1, finder.budget), -(-int(chosen.sum()) // shared.batch_size)
    # By steps, since one batch often holds all the images.
    with progress_bar(f"adaptive {finder.name}", batches * steps, "step") as bar:
        for number, rows in enumerate(clean.batches(shared.batch_size, chosen)):
            advance = partial(_advance, bar, number * steps)
            with seeded(seed, f"adaptive/{finder.name}/{number}", detector.device):
                attacked = _attack_rows(finder, detector, shared, rows, clean.pixels(rows), advance)
            advance(steps)
            yield attacked


def write_attempts(out: Path, pieces: Iterator[pa.Table], shared: AttackSettings, clean: ImageTable) -> None:
    write_images(out, pieces, replace(clean.info, dtype=stored_dtype(shared.round_to_8_bits)))


def _advance(bar: tqdm, before: int, step: int) -> None:
    bar.update(before + step - bar.n)


def _attack_rows(
    finder: EvasionAttack,
    detector: DefendedClassifier,
    shared: AttackSettings,
    rows: pa.Table,
    pixels: np.ndarray,
    on_step: OnStep,
) -> pa.Table:
    labels, device = rows["label"].to_numpy(), detector.device
    ball = Ball(to_unit_range(pixels, device), shared.eps, shared.round_to_8_bits)
    images, steps = finder.find(ball, torch.tensor(labels, dtype=torch.int64, device=device), on_step)
    stored = as_stored(images, shared.round_to_8_bits)
    verdicts = detector.scan(stored)
    evaded = (verdicts.label != labels) & ~verdicts.flagged
    columns = {
        **change_sizes(ball.clean, images),
        "predicted": verdicts.label,
        "confidence": verdicts.confidence,
        "score": verdicts.score,
        "p_value": verdicts.p_value,
        "flagged": verdicts.flagged,
        "evaded": evaded,
        "source_correct": detector.scan(pixels).label == labels,
        "step": pa.array(steps.cpu().numpy(), mask=~evaded | (finder.budget == 0)),
        "budget": np.full(len(rows), finder.budget),
        "pixels": pixel_column(stored),
    }
    return pa.table({**{name: rows[name] for name in rows.column_names if name != "pixels"}, **columns})
