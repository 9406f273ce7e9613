"""Check a finished run's evasion with an attack that shares no code with ours, at ten times the effort.

    python -m benchmarks.independent_attack [--images N] [--out FILE.json]

It attacks the images that the run left, through `bater.load` alone. Each run takes signed steps with momentum
towards one wrong class, on the sum of a hinge on that class's margin and the weighted score.
"""

import argparse
import json
import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import bater
from bater.data.store import ImageTable
from bater.workflow import paths

TIMES, STEPS, MOMENTUM, BATCH = 10, 150, 0.8, 128


def towards(
    detector: bater.Detector, eps: float,
    clean: torch.Tensor, start: torch.Tensor, labels: torch.Tensor, targets: torch.Tensor,
) -> torch.Tensor:  # fmt: skip
    """Whether each image was, at some step, misclassified and unflagged as an 8-bit file."""
    low, high = (clean - eps).clamp(min=0), (clean + eps).clamp(max=1)
    point, velocity = start.clamp(low, high), torch.zeros_like(clean)
    weight = torch.full((len(clean),), 1 / float(detector.calibration.scores.std()))
    evaded = torch.zeros(len(clean), dtype=torch.bool)
    for step in range(STEPS):
        sent = ((point * 255).round() / 255).requires_grad_()
        log_probabilities, scores = detector.judge(sent)
        passed = ~torch.from_numpy(detector.calibration.flagged(scores.detach().numpy()))
        evaded |= passed & (log_probabilities.argmax(1) != labels)
        others = log_probabilities.scatter(1, targets[:, None], -torch.inf).amax(1)
        behind = others - log_probabilities.gather(1, targets[:, None])[:, 0]
        # The score counts only once the target leads, and more for as long as it does.
        weight = weight * torch.where(behind < 0, 1.1, 0.95)
        loss = (behind + 1).relu() + torch.where(behind < 0, weight * scores, 0)
        (slope,) = torch.autograd.grad(loss.sum(), sent)
        velocity = MOMENTUM * velocity + slope / (slope.abs().mean((1, 2, 3), keepdim=True) + 1e-20)
        size = eps * (0.01 + 0.3 * (1 + math.cos(math.pi * step / STEPS)) / 2)
        point = (point - size * velocity.sign()).clamp(low, high)
    return evaded


def runs(classes: int) -> Iterator[tuple[int, int]]:
    """Each run's round, and the distance from an image's label to its target."""
    return ((number, offset) for number in count() for offset in range(1, classes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, help="take the first of the run's images (default: all)")
    parser.add_argument("--times", type=float, default=TIMES, help="multiple of the run's own effort")
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    torch.manual_seed(0)
    detector, table = bater.load(paths.DETECTOR, device="cpu"), ImageTable(paths.images("clean"))
    reported = json.loads(paths.METRICS.read_text())["adaptive"]
    tables = [path for path in paths.CORRUPTIONS.parent.glob("*.parquet") if path != paths.CORRUPTIONS]
    tables.append(paths.adaptive("multi_targeted"))
    attempts = pd.concat(
        {path.stem: pd.read_parquet(path) for path in tables}, names=["attack"]
    ).reset_index()
    by_source = attempts.groupby("source", sort=False)["evaded"].any()
    by_source = by_source[[source for source in table.column("source") if source in by_source]][: args.images]
    # Steps with a gradient that our own attacks spent on an image that they did not get through.
    ours = int(attempts.groupby("attack")["budget"].max().drop("gradient_free", errors="ignore").sum())

    rows = table.read()
    pixels, labels = torch.tensor(table.pixels(rows)) / 255, torch.tensor(rows["label"].to_numpy()).long()
    guides = np.flatnonzero(table.column("side") == "fit")
    waiting = np.flatnonzero(np.isin(table.column("source"), by_source.index[~by_source]))
    left, classes, eps = len(waiting), len(detector.classes), round(reported["eps"] * 255) / 255
    planned = [
        run for _, run in zip(range(math.ceil(args.times * ours / STEPS)), runs(classes), strict=False)
    ]
    while planned and len(waiting):
        # Few images are attacked in several runs at once, since each call has a fixed cost.
        now, planned = planned[: max(1, BATCH // len(waiting))], planned[max(1, BATCH // len(waiting)) :]
        images = np.tile(waiting, len(now))
        rounds, offsets = (
            torch.tensor(each).repeat_interleave(len(waiting)) for each in zip(*now, strict=True)
        )
        targets = (labels[images] + offsets) % classes
        # From the image itself, and then by turns from an image of the target class and from noise.
        of_target = (torch.rand(len(images), len(guides)) + (labels[guides] == targets[:, None])).argmax(1)
        noisy = pixels[images] + eps * (2 * torch.rand_like(pixels[images]) - 1)
        starts = torch.where((rounds % 2 == 1).view(-1, 1, 1, 1), pixels[guides][of_target], noisy)
        starts[rounds == 0] = pixels[images][rounds == 0]
        parts = (each.split(BATCH) for each in (pixels[images], starts, labels[images], targets))
        evaded = torch.cat([towards(detector, eps, *part) for part in zip(*parts, strict=True)])
        waiting = np.setdiff1d(waiting, images[evaded.numpy()])
        print(f"{len(planned)} runs to go, {left - len(waiting)} more evasions", flush=True)
    result = {
        "images": len(by_source),
        "evaded_in_the_run": int(by_source.sum()),
        "further_evasions": left - len(waiting),
        "our_steps": ours,
        "its_steps": math.ceil(args.times * ours / STEPS) * STEPS,
    }
    print(json.dumps(result))
    if args.out:
        args.out.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
