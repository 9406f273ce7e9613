"""Do weight draws that the attacker does not have protect a detector? Run it in a finished project.

    python -m benchmarks.secret_draws [--steps N] [--own N] [--secret N]

A redrawn detector keeps its heads, and gets new weight draws, references under those, and a new calibration.
The attacker has the posterior and all else, and so can redraw detectors too. They send each image once, and
see no verdict of a secret one.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import bootstrap

import bater
from bater.attacks.adaptive.judgement import Judgement, score_unit
from bater.attacks.ball import Ball
from bater.attacks.gradients import gradient, per_image, unit
from bater.attacks.pgd import AdamSteps
from bater.core.tensors import read_tensors
from bater.data.arrays import to_unit_range
from bater.data.store import CALIBRATION, EVALUATION, ImageTable
from bater.defences.batches import first_images
from bater.detectors.methods import method_named
from bater.features.references import choose_references
from bater.features.sampler import References, Sampler
from bater.networks.bayesian import BayesianNetwork, load_network
from bater.networks.ensemble import Ensemble
from bater.project.params import FILE, read_values
from bater.settings import Settings, parse_settings
from stages import paths

CPU = torch.device("cpu")
AT_ONCE, CHECK_EVERY, SAFELY_WRONG = 3, 25, 0.05


@torch.no_grad()
def redrawn(
    fitted: bater.Detector, network: BayesianNetwork, settings: Settings, seed: int
) -> bater.Detector:
    """The detector under the weight draws of another seed."""
    description, projections = fitted.description, read_tensors(paths.PROJECTIONS)
    ensemble = Ensemble.draw(network, description.sample.passes, seed)
    read = method_named(description.method).reference_summaries(description.layers, description.sample)
    sampler, train = Sampler(ensemble, read, projections), ImageTable(paths.images("train"))
    chosen = choose_references(train.column("label"), settings.references.per_class)
    samples = [
        sampler(to_unit_range(train.pixels(rows), CPU)).summaries
        for rows in train.batches(sampler.batch_size, chosen)
    ]
    summaries = {column: torch.cat([each[column] for each in samples]) for column in samples[0]}
    references = References(torch.tensor(train.column("label")[chosen]), summaries)
    clean, _ = first_images(ImageTable(paths.images("clean")), CALIBRATION, settings.data.calibration, CPU)
    return bater.Detector(description, ensemble, references, projections, fitted.calibration).recalibrate(
        clean, known_clean=True
    )


def evasions(detectors: list[bater.Detector], images: torch.Tensor, labels: torch.Tensor) -> np.ndarray:
    """Whether each image gets past each detector, misclassified, as detectors x images."""
    scans = [each.scan(images) for each in detectors]
    return np.array([(each.label != labels.numpy()) & ~each.flagged for each in scans])


def found_in_the_run(sources: np.ndarray) -> torch.Tensor:
    """For each source, the misclassified attempt of the lowest score, or else any."""
    files = [path for path in paths.CORRUPTIONS.parent.glob("*.parquet") if path != paths.CORRUPTIONS]
    tables = [ImageTable(path) for path in [*files, paths.adaptive("multi_targeted")]]
    rows = [each.read() for each in tables]
    pixels = np.concatenate([table.pixels(each) for table, each in zip(tables, rows, strict=True)])
    columns = ["source", "label", "predicted", "score"]
    tried = pd.concat([each.select(columns).to_pandas() for each in rows], ignore_index=True)
    tried["correct"] = tried["label"] == tried["predicted"]
    best = tried.sort_values(["correct", "score"]).reset_index().groupby("source")["index"].first()
    return to_unit_range(pixels[best[sources].to_numpy()], CPU)


def over_draws(
    own: list[bater.Detector], ball: Ball, labels: torch.Tensor, start: torch.Tensor, steps: int
) -> torch.Tensor:
    """Selective descent, averaged over a few of `own` at each step. It keeps what gets past most of them."""
    with torch.no_grad():
        targets = own[0].classifier(start).scatter(1, labels[:, None], -torch.inf).argmax(1)
    point, best, adam = start, start, AdamSteps(ball, momentum=0.9, first_step=0.15)
    most = evasions(own, best, labels).mean(0)
    for step in range(1, steps + 1):
        sent, direction = ball.stored(point).requires_grad_(), torch.zeros_like(point)
        for detector in random.sample(own, min(AT_ONCE, len(own))):
            seen = Judgement(sent, *detector.judge(sent))
            hiding = seen.score / score_unit(detector.calibration)
            loss = torch.where(seen.margin(labels) < -SAFELY_WRONG, hiding, -seen.margin(targets))
            direction -= unit(gradient(loss, sent))
        point = adam(point, direction, step / steps)
        if step % CHECK_EVERY == 0:
            share = evasions(own, ball.stored(point), labels).mean(0)
            best = torch.where(per_image(torch.from_numpy(share >= most)), ball.stored(point), best)
            most = np.maximum(most, share)
    return best


def show(attacker: str, evaded: np.ndarray) -> None:
    shares = evaded.mean(0)
    low, high = bootstrap((shares,), np.mean, method="percentile", rng=0).confidence_interval
    print(f"| {attacker} | {shares.mean():.1%} ({low:.1%} to {high:.1%}) | {evaded.any(0).mean():.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--own", type=int, default=12, help="detectors that the attacker redraws")
    parser.add_argument("--secret", type=int, default=5, help="detectors that the attacks are judged on")
    options = parser.parse_args()
    random.seed(0)
    settings, fitted = parse_settings(read_values(Path(FILE))), bater.load(paths.DETECTOR, device=CPU)
    network, table = load_network(paths.NETWORK, CPU), ImageTable(paths.images("clean"))
    seeds = settings.seed + 1 + np.arange(options.own + options.secret)
    detectors = [redrawn(fitted, network, settings, int(seed)) for seed in seeds]
    own, secret = detectors[: options.own], detectors[options.own :]

    chosen = table.first(EVALUATION, settings.adaptive.images)
    clean, labels = first_images(table, EVALUATION, int(chosen.sum()), CPU)
    ball, labels = Ball(clean, settings.attack.eps, settings.attack.round_to_8_bits), labels.long()
    found = found_in_the_run(table.column("source")[chosen])
    print(f"| the attacker, on {len(clean)} images | evasion | past any of {len(secret)} |\n|---|---|---|")
    show("has the draws", evasions([fitted], found, labels))
    show("sends the clean images", evasions(secret, clean, labels))
    show("attacked other draws", evasions(secret, found, labels))
    averaged = over_draws(own, ball, labels, found, options.steps)
    show("averages over the posterior", evasions(secret, averaged, labels))


if __name__ == "__main__":
    main()
