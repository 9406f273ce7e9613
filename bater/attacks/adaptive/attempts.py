"""Running an adaptive attack over a table, and storing its best attempt at each image with the verdict."""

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
from bater.data.originals import network_inputs
from bater.data.store import EVALUATION, ImageInfo, ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.detectors.detector import Detector
from bater.models.tensors import to_unit_range
from bater.models.witness import RandomisedWitness
from bater.runtime.alarms import WITNESS
from bater.settings import AttackSettings

_TRIES = 10
# Called with the number of steps that are done.
OnStep = Callable[[int], object]


@dataclass(frozen=True)
class Found:
    """Holds an attack's best image for each clean one, the step that found it, and any further columns."""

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
    """Attack the rows that `chosen` marks, and yield them with the detector's verdict and `evaded`."""
    steps = max(1, attack.budget)

    # By steps, since one batch often holds all the images.
    with progress_bar(f"adaptive {attack.name}", int(chosen.sum()) * steps, "step") as bar:

        def attack_batch(images: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, dict[str, Any]]:
            ball, before = Ball(images, settings.eps, settings.round_to_8_bits), bar.n

            def on_step(step: int) -> None:
                bar.update(before + step * len(images) - bar.n)

            found = attack.run(ball, labels, on_step)
            on_step(steps)
            return found.images, _verdict_columns(detector, clean.info, ball, labels, found, attack.budget)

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
    """Attack the first `images` of the evaluation split, or all if 0, and write the attempts to `out`."""
    chosen = clean.first(EVALUATION, images, settings.protect)
    batches = attempts(attack, settings, detector, clean, chosen, seed)
    AttackRunner(clean, settings, seed, detector.device).write(out, batches)


@torch.no_grad()
def _further_tries(detector: DefendedClassifier, sent: np.ndarray) -> dict[str, np.ndarray]:
    """Return whether each image passes a randomised witness's detector in any of nine more draws.

    An attacker gets a new draw by changing one pixel. Any other detector gives no column.
    """
    if not (isinstance(detector, Detector) and isinstance(witness := detector.witness, RandomisedWitness)):
        return {}
    log_probabilities, others = detector.with_witness(None).judge(sent)
    images, answers = to_unit_range(sent, detector.device), log_probabilities.argmax(1, keepdim=True)
    draws = [witness.with_key(f"{witness.key}/{n}")(images).gather(1, answers) for n in range(1, _TRIES)]
    alarm = detector.description.regression.alarms[WITNESS]
    lowest = (-torch.cat(draws, 1).amax(1) - alarm.centre) / alarm.scale
    return {"ten_tries": ~detector.calibration.flagged(others.maximum(lowest).cpu().numpy())}


def _verdict_columns(
    detector: DefendedClassifier, info: ImageInfo, ball: Ball, labels: torch.Tensor, found: Found, budget: int
) -> dict[str, Any]:
    # Preprocessed by the model's own library, and not by the attacker's differentiable copy of it.
    sent, clean = (
        network_inputs(as_stored(images, ball.round_to_8_bits), info) for images in (found.images, ball.clean)
    )
    verdicts, before, true = detector.scan(sent), detector.scan(clean), labels.cpu().numpy()
    fooled = detector.task.fooled(verdicts.label, true)
    if "target" in found.columns:
        fooled &= verdicts.label == found.columns["target"].cpu().numpy()
    evaded = fooled & ~verdicts.flagged
    return {
        "predicted": verdicts.label,
        "confidence": verdicts.confidence,
        "score": verdicts.score,
        "p_value": verdicts.p_value,
        "flagged": verdicts.flagged,
        "reason": verdicts.reason,
        "evaded": evaded,
        **{name: evaded | (fooled & passed) for name, passed in _further_tries(detector, sent).items()},
        "source_correct": ~detector.task.fooled(before.label, true),
        "step": pa.array(found.steps.cpu().numpy(), mask=~evaded | (budget == 0)),
        "budget": np.full(len(true), budget),
        **{name: values.cpu().numpy() for name, values in found.columns.items()},
    }
