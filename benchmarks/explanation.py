"""Attack a square at a random place in each image, and count how often the explanation peaks in it."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import binomtest

import bater
from bater.data.store import EVALUATION, ImageTable
from bater.models.margins import log_odds

PIXELS_AT_ONCE = 200_000


def attack_patch(
    classifier: torch.nn.Module, clean: torch.Tensor, masks: torch.Tensor, eps: float, steps: int
) -> torch.Tensor:
    """PGD against the predicted class that changes only the pixels in the masks, rounded to 8 bits."""
    labels, images = classifier(clean).argmax(1), clean
    for _ in range(steps):
        images = images.detach().requires_grad_()
        (gradients,) = torch.autograd.grad(log_odds(classifier(images), labels).sum(), images)
        stepped = images - 2.5 * eps / steps * gradients.sign() * masks
        images = stepped.clamp(clean - eps, clean + eps).clamp(0, 1)
    return (images.detach() * 255).round() / 255


def random_squares(count: int, shape: tuple[int, ...], side: int, rng: np.random.Generator) -> torch.Tensor:
    masks = torch.zeros(count, 1, *shape[1:])
    for mask in masks:
        top, left = (rng.integers(length - side + 1) for length in shape[1:])
        mask[0, top : top + side, left : left + side] = 1
    return masks


def share(hits: np.ndarray) -> str:
    if not len(hits):
        return "none"
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{hits.sum()} of {len(hits)}, {hits.mean():.0%} [{100 * low:.0f}, {100 * high:.0f}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detector", type=Path, default=Path("models/detector"))
    parser.add_argument("--table", type=Path, default=Path("data/images/clean.parquet"))
    parser.add_argument("--images", type=int, default=300, help="evaluation images for each patch")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument(
        "--patches", nargs="+", default=["6:255", "8:255", "10:77", "14:77"], metavar="SIDE:GREY_LEVELS"
    )
    args = parser.parse_args()
    detector, table = bater.load(args.detector, device="cpu"), ImageTable(args.table)
    chosen = table.first(EVALUATION, args.images * len(args.patches))
    rng, at_once = np.random.default_rng(0), max(1, PIXELS_AT_ONCE // np.prod(detector.shape[1:]))

    print("| patch | fooled | flagged: peak in the patch | flagged and fooled | chance | seconds each |")
    for patch, rows in zip(args.patches, table.batches(args.images, chosen), strict=True):
        side, levels = map(int, patch.split(":"))
        clean = torch.from_numpy(table.pixels(rows)) / 255
        masks = random_squares(len(clean), detector.shape, side, rng)
        parts = zip(clean.split(int(at_once)), masks.split(int(at_once)), strict=True)
        images = torch.cat(
            [attack_patch(detector.classifier, *part, levels / 255, args.steps) for part in parts]
        )
        verdicts = detector.scan(images)
        fooled = verdicts.label != detector.classifier(clean).argmax(1).numpy()
        flagged, start = np.flatnonzero(verdicts.flagged), time.process_time()
        peaks = [detector.explain(images[place]).peak for place in flagged]
        seconds = (time.process_time() - start) / max(1, len(flagged))
        hits = np.array([bool(peak and masks[at, 0][peak]) for at, peak in zip(flagged, peaks, strict=True)])
        print(
            f"| {side} x {side}, {levels}/255 | {fooled.sum()} of {len(clean)} | {share(hits)} | "
            f"{share(hits[fooled[flagged]])} | {float(masks.mean()):.0%} | {seconds:.2g} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
