"""Rejection rules for a hardened network, each at 5% false alarms and under an attack on that very rule.

    python -m benchmarks.rejection_rules [--network DIR] [--rules margin cpr] [--detector DIR] [--images N]

Run it in a project. It attacks calibration images, so the evaluation split takes no part in choosing a rule.
First the network alone is driven to its most confident mistakes. Each one that a rule flags is then attacked
through that rule's own score: from that mistake, and afresh by the adaptive attacks. For `cpr` the score's
gradient is that at the worst point of the inner ball. `--detector` adds one that was fitted for it.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import bater
from bater.attacks.adaptive.methods import attack_named
from bater.attacks.adaptive.multi_targeted import MultiTargeted, Targeted
from bater.attacks.adaptive.search import attacker_of, run_once, search, start_search
from bater.attacks.ball import Ball
from bater.core.numbers import number
from bater.data.store import CALIBRATION, ImageTable
from bater.defences.batches import first_images
from bater.detectors.calibration import Calibration
from bater.detectors.folder import Description
from bater.detectors.regression import LogisticHead, Regression
from bater.features.sampler import References
from bater.networks.bayesian import load_network
from bater.networks.ensemble import Ensemble
from bater.settings import AdaptiveSettings, FeatureSettings, SampleSettings
from stages import paths

CPU, FPR, CALIBRATION_IMAGES = torch.device("cpu"), 0.05, 1000
EFFORT = AdaptiveSettings(steps=30, restarts=2, targets=3, long_steps=100)
FEATURES = {"margin": "/doubt", "confidence": "/odds_against", "cpr": "/boundary_distance"}


def rule(name: str, ensemble: Ensemble, clean: torch.Tensor, fpr: float) -> bater.Detector:
    description = Description(
        method=name,
        network=ensemble.spec,
        sample=SampleSettings(passes=1),
        features=FeatureSettings(),
        regression=Regression(rules=[LogisticHead(weights={FEATURES[name]: 1.0}, bias=0.0)]),
    )
    unset = Calibration(np.zeros(len(clean)), fpr)
    return bater.Detector(description, ensemble, References(torch.empty(0), {}), {}, unset).recalibrate(clean)


def evades(detector: bater.Detector, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    verdicts = detector.scan(images)
    return torch.from_numpy((verdicts.label != labels.numpy()) & ~verdicts.flagged)


def attack_rule(
    detector: bater.Detector, table: ImageTable, ball: Ball, labels: torch.Tensor, mistakes: torch.Tensor
) -> torch.Tensor:
    """Whether each image evades. `mistakes` holds a misclassified image from each ball."""
    attacker, evaded = attacker_of(detector, table, EFFORT), evades(detector, mistakes, labels)
    for name in ("from the mistake", "selective", "orthogonal", "matching"):
        rows = (~evaded).nonzero()[:, 0]
        if not len(rows):
            break
        if name == "from the mistake":
            best, goal, _ = start_search(detector, ball.only(rows), labels[rows])
            attack = Targeted(attacker, goal, detector.classifier(mistakes[rows]).argmax(1), mistakes[rows])
            run_once(attack, torch.arange(len(rows)), range(EFFORT.long_steps), best.offer, lambda step: None)
        else:
            best = search(attack_named(name), attacker, ball.only(rows), labels[rows])
        evaded[rows] = evades(detector, best.images, labels[rows])
    return evaded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", type=Path, default=paths.NETWORK)
    parser.add_argument("--rules", nargs="*", default=list(FEATURES), choices=list(FEATURES))
    parser.add_argument("--detector", type=Path, action="append", default=[])
    parser.add_argument("--images", type=int, default=300)
    parser.add_argument("--eps", type=number, default="8/255", help="the L-inf budget (default: %(default)s)")
    options = parser.parse_args()
    torch.manual_seed(0)
    table, ensemble = (
        ImageTable(paths.images("clean")),
        Ensemble.draw(load_network(options.network, CPU), 1, 0),
    )
    clean, labels = first_images(table, CALIBRATION, CALIBRATION_IMAGES, CPU)
    ball, labels = (
        Ball(clean[: options.images], options.eps, round_to_8_bits=True),
        labels[: options.images].long(),
    )
    # Under an alarm on half of the clean images, the attack goes on until a mistake is a confident one.
    strict = attacker_of(rule("margin", ensemble, clean, 0.5), table, EFFORT)
    mistakes = MultiTargeted(strict, ball, labels).run(lambda step: None).images
    fooled = (ensemble(mistakes).argmax(1) != labels).nonzero()[:, 0]
    accuracy = (ensemble(ball.clean).argmax(1) == labels).float().mean()
    print(f"L-inf {255 * ball.eps:.0f}/255")
    print(f"{len(labels)} images: accuracy {accuracy:.1%}, and {len(fooled) / len(labels):.1%} can be fooled")

    detectors = {name: rule(name, ensemble, clean, FPR) for name in options.rules}
    for folder in options.detector:
        detector = bater.load(folder, device=CPU).recalibrate(clean, FPR, known_clean=True)
        if not torch.allclose(detector.classifier(clean[:8]), ensemble(clean[:8]), atol=1e-4):
            parser.error(f"{folder} must have this network, with seed 0 and sample.passes 1.")
        detectors[str(folder)] = detector
    print(
        "| rule | evasion | only here | only with the first | scan, in plain passes |\n|---|---|---|---|---|"
    )
    first = None
    for name, detector in detectors.items():
        evaded = attack_rule(detector, table, ball.only(fooled), labels[fooled], mistakes[fooled])
        first = evaded if first is None else first
        cost = _seconds(detector.scan, clean[:128]) / _seconds(ensemble, clean[:128])
        alone = f"{int((evaded & ~first).sum())} | {int((first & ~evaded).sum())}"
        print(f"| {name} | {evaded.sum() / len(labels):.1%} | {alone} | {cost:.1f} |", flush=True)


def _seconds(work: Callable[[torch.Tensor], object], images: torch.Tensor) -> float:
    started = time.process_time()
    work(images)
    return time.process_time() - started


if __name__ == "__main__":
    main()
