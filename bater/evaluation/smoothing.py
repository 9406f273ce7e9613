"""Certifying a smoothed detector against L2 attacks, and attacking it.

Let p_c(x) be the chance that a noisy copy of x gets class c. Then ndtri(p_c) changes by at most d / noise
over an L2 distance d (Cohen, Rosenfeld and Kolter 2019). An answer goes unflagged only with enough votes,
which a class hardly gets unless its p_c is high. The radius is the distance that takes any wrong class there.
"""

import numpy as np
import pandas as pd
import torch
from scipy.special import betaincinv, ndtri

from bater.attacks.ball import Ball
from bater.attacks.smoothed import attack_smoothed
from bater.core.progress import progress_bar
from bater.core.seeds import step_seed
from bater.data.store import EVALUATION, ImageTable
from bater.detectors.smoothed import SmoothedDetector
from bater.models.devices import seeded
from bater.models.tensors import to_unit_range
from bater.runtime.rates import Metrics, false_alarm_rate, rate
from bater.settings import CertifySettings

_BATCH = 16
# Each costs `votes` passes.
_MOST_CLEAN = 1000


def passing_chance(fewest_votes: int, votes: int, classes: int, alpha: float) -> float:
    """Return the highest p_c at which a wrong class gets `fewest_votes` with a chance of at most `alpha`."""
    return float(betaincinv(fewest_votes, votes - fewest_votes + 1, alpha / (classes - 1)))


def certified_radii(
    counts: np.ndarray, labels: np.ndarray, noise: float, passing: float, alpha: float
) -> np.ndarray:
    """Compute each image's certified L2 radius from its votes, N x classes. A negative one means none.

    With a chance of at most `alpha`, an image's copies mislead, and its radius is too large. Half of that is
    spent on a bound for all wrong classes together, which is tight where they get few votes. The other half
    is spent on a bound for each, which is tight where the votes are scattered.
    """
    draws, classes = counts.sum(1), counts.shape[1]
    wrong = np.where(np.arange(classes) == labels[:, None], 0, counts)
    together = _upper_bound(wrong.sum(1), draws, alpha / 2)
    each = _upper_bound(wrong.max(1), draws, alpha / 2 / (classes - 1))
    return noise * (ndtri(passing) - ndtri(np.minimum(together, each)))


def _upper_bound(hits: np.ndarray, draws: np.ndarray, alpha: float) -> np.ndarray:
    """Compute the one-sided Clopper-Pearson upper bound on a probability."""
    return np.where(hits < draws, betaincinv(hits + 1, np.maximum(draws - hits, 1), 1 - alpha), 1.0)


def smoothing_table(
    detector: SmoothedDetector, clean: ImageTable, settings: CertifySettings, seed: int
) -> pd.DataFrame:
    """Certify and attack the first evaluation images, and return a row for radius 0 and each of the radii.

    `certified` is the share of images on which no attack within the radius evades, and `held` the share on
    which ours did not. `broken` counts certified images that evaded, which chance alone allows for about
    2 x alpha of them. The detector's noise is seeded here, so that a run repeats.
    """
    detector.generator = torch.Generator().manual_seed(step_seed(seed, "certify"))
    smoothing, radii = detector.smoothing, [0.0, *sorted(settings.radii)]
    passing = passing_chance(detector.fewest_votes, smoothing.votes, len(detector.classes), settings.alpha)
    chosen, proven, evaded = clean.first(EVALUATION, settings.images), [], []
    with seeded(seed, "certify/attack", detector.device), progress_bar("certify", int(chosen.sum())) as bar:
        for rows in clean.batches(_BATCH, chosen):
            images, labels = to_unit_range(clean.pixels(rows), detector.device), rows["label"].to_numpy()
            counts = detector.votes(images, settings.draws).cpu().numpy()
            proven.append(certified_radii(counts, labels, smoothing.noise, passing, settings.alpha))
            evaded.append(_evasions(detector, images, labels, radii, settings))
            bar.update(len(rows))
    certified, lost = np.concatenate(proven)[:, None] >= radii, np.concatenate(evaded)
    unanimous = settings.draws * np.eye(1, len(detector.classes), dtype=int)
    (largest,) = certified_radii(unanimous, np.zeros(1, int), smoothing.noise, passing, settings.alpha)
    shared = {
        "largest_radius": largest,
        "noise": smoothing.noise,
        "votes": smoothing.votes,
        "fewest_votes": detector.fewest_votes,
        "draws": settings.draws,
        "alpha": settings.alpha,
        "n": len(lost),
        **_clean_metrics(detector, clean),
    }
    return pd.DataFrame(
        {
            "radius": radius,
            **rate("certified", int(certified[:, place].sum()), len(lost)),
            **rate("held", int((~lost[:, place]).sum()), len(lost)),
            "broken": int((certified & lost)[:, place].sum()),
            **shared,
        }
        for place, radius in enumerate(radii)
    )


def _evasions(
    detector: SmoothedDetector,
    images: torch.Tensor,
    labels: np.ndarray,
    radii: list[float],
    settings: CertifySettings,
) -> np.ndarray:
    """Return whether each image evades at each radius or a smaller one, N x radii, with one scan a try."""
    evaded = np.zeros((len(images), len(radii)), bool)
    for place, radius in enumerate(radii):
        waiting = np.flatnonzero(~evaded[:, place])
        sent = images[waiting]
        if radius and len(waiting):
            ball = Ball(sent, radius, norm="l2")
            own = torch.tensor(labels[waiting], device=images.device).long()
            effort = settings.attack_steps, settings.attack_draws
            sent = attack_smoothed(detector.classifier, detector.smoothing.noise, ball, own, *effort)
        verdicts = detector.scan(sent)
        fooled = detector.task.fooled(verdicts.label, labels[waiting])
        evaded[waiting[fooled & ~verdicts.flagged], place:] = True
    return evaded


def _clean_metrics(detector: SmoothedDetector, clean: ImageTable) -> Metrics:
    rows = next(clean.batches(_MOST_CLEAN, clean.first(EVALUATION, _MOST_CLEAN)))
    verdicts = detector.scan(clean.pixels(rows))
    return {
        **rate("accuracy", int((verdicts.label == rows["label"].to_numpy()).sum()), len(rows)),
        **false_alarm_rate(verdicts.score, detector.calibration),
        "n_clean": len(rows),
    }
