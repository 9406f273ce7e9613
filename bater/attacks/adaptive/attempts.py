"""Tables of an adaptive attack's best attempt at each clean image, with the deployed verdict on it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from bater.attacks.ball import Ball, as_stored
from bater.attacks.runner import AttackRunner
from bater.core.progress import progress_bar
from bater.data.originals import served_pixels
from bater.data.store import EVALUATION, ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.runtime.verdicts import Verdicts
from bater.settings import AttackSettings

# Called with the number of steps that are done.
OnStep = Callable[[int], object]


@dataclass(frozen=True)
class Found:
    """The best image in each ball, the step that found it, and further columns about the search."""

    images: torch.Tensor
    steps: torch.Tensor
    columns: Mapping[str, torch.Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class EvasionAttack:
    """An attack on one detector, ready to run on a batch as `run(ball, labels, on_step)`.

    `budget` is the most steps that it takes, or 0 if it does not tell its steps.
    """

    name: str
    run: Callable[[Ball, torch.Tensor, OnStep], Found]
    budget: int = 0


def attempts(
    attack: EvasionAttack,
    settings: AttackSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    chosen: np.ndarray,
    seed: int,
) -> Iterator[pa.Table]:
    """Batches of the attacked rows that `chosen` marks, with the verdict on each and whether it `evaded`."""
    steps = max(1, attack.budget)

    def scan(images: np.ndarray) -> Verdicts:
        # By the served model's own library, and not by the attacker's copy of it.
        served = clean.info.preprocessing
        return detector.scan(images if served is None else served_pixels(images, served))

    # By steps, since one batch often holds all the images.
    with progress_bar(f"adaptive {attack.name}", int(chosen.sum()) * steps, "step") as bar:

        def attack_batch(images: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, dict[str, Any]]:
            ball, before = Ball(images, settings.eps, settings.round_to_8_bits), bar.n

            def on_step(step: int) -> None:
                bar.update(before + step * len(images) - bar.n)

            found = attack.run(ball, labels, on_step)
            on_step(steps)
            return found.images, _verdict_columns(scan, ball, labels, found, attack.budget)

        runner = AttackRunner(clean, settings, seed, detector.device)
        yield from runner.batches(attack_batch, detector.judge, chosen, f"adaptive/{attack.name}")


def evasion_table(
    attack: EvasionAttack,
    images: int,
    settings: AttackSettings,
    detector: DefendedClassifier,
    clean: ImageTable,
    seed: int,
    out: Path,
) -> None:
    """Write to `out` the attempts at the first `images` of the evaluation split, or with 0 at all."""
    batches = attempts(attack, settings, detector, clean, clean.first(EVALUATION, images), seed)
    AttackRunner(clean, settings, seed, detector.device).write(out, batches)


def _verdict_columns(
    scan: Callable[[np.ndarray], Verdicts],
    ball: Ball,
    labels: torch.Tensor,
    found: Found,
    budget: int,
) -> dict[str, Any]:
    true = labels.cpu().numpy()
    verdicts = scan(as_stored(found.images, ball.round_to_8_bits))
    evaded = (verdicts.label != true) & ~verdicts.flagged
    return {
        "predicted": verdicts.label,
        "confidence": verdicts.confidence,
        "score": verdicts.score,
        "p_value": verdicts.p_value,
        "flagged": verdicts.flagged,
        "evaded": evaded,
        "source_correct": scan(as_stored(ball.clean, ball.round_to_8_bits)).label == true,
        "step": pa.array(found.steps.cpu().numpy(), mask=~evaded | (budget == 0)),
        "budget": np.full(len(true), budget),
        **{name: values.cpu().numpy() for name, values in found.columns.items()},
    }
