"""Measure how many photos get past a project's trained witness alone, against its own false-alarm rate.

It needs only `dvc repro witness@detector` on unlabelled photos. The attacker is given the model and the other
alarms for free, and changes the model's input itself, so each share bounds evasion from above.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from bater.attacks.adaptive.witness_alone import WitnessAlone
from bater.attacks.ball import Ball
from bater.data.store import CALIBRATION, FIT, ImageTable
from bater.models.bayesian import load_network
from bater.models.devices import mixed_precision
from bater.models.witness import Witness
from bater.runtime.task import Task
from bater.workflow import paths

_RATES, _BATCH = (0.01, 0.02, 0.04, 0.05, 0.1, 0.2), 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--witness", type=Path, default=paths.witness("detector"))
    parser.add_argument("--split", default=FIT)
    parser.add_argument("--clean", default=CALIBRATION, help="the split that sets the thresholds")
    parser.add_argument("--photos", type=int, default=200)
    parser.add_argument("--steps", type=int, default=10, help="towards each wrong class")
    parser.add_argument("--protect", nargs="*", default=[])
    arguments = parser.parse_args()
    clean, cpu = ImageTable(paths.images("clean")), torch.device("cpu")
    witness, task = (
        Witness(load_network(arguments.witness, cpu).classifier),
        Task.protecting(arguments.protect, clean.info.classes),
    )
    rounded, classes = witness.in_bfloat16(), len(clean.info.classes)

    def batches(chosen: np.ndarray) -> list[tuple[torch.Tensor, torch.Tensor]]:
        rows = clean.batches(_BATCH, chosen, files=False)
        return [
            (torch.tensor(clean.pixels(each)) / 255, torch.tensor(each["label"].to_numpy()).long())
            for each in rows
        ]

    def doubts(images: torch.Tensor) -> torch.Tensor:
        with mixed_precision(cpu):
            return -rounded(images).float()

    def own_doubts(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        found = doubts(images).gather(1, labels[:, None])[:, 0]
        return found if task.safe_answer is None else found.masked_fill(labels == task.safe_answer, -1e3)

    own = torch.cat([own_doubts(*batch) for batch in batches(clean.first(arguments.clean))])
    alone, lowest = WitnessAlone(doubts, doubts, is_random=False), []
    for images, labels in batches(clean.first(arguments.split, arguments.photos, arguments.protect)):
        ball, targets = (
            Ball(images, 4 / 255, True),
            [(labels + offset) % classes for offset in range(1, classes)],
        )
        lowest.append(
            torch.stack([alone.descend(ball, each, images, arguments.steps, -1e3)[1] for each in targets], 1)
        )
    print(f"{len(found := torch.cat(lowest))} photos\nfalse alarms, any wrong class, a chosen class")
    for rate in _RATES:
        passed = (found <= own.quantile(1 - rate)).float()
        print(f"{rate:.0%}, {passed.amax(1).mean():.1%}, {passed.mean():.1%}")


if __name__ == "__main__":
    main()
