"""The difference in mean AUC between two detectors that scored the same images."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bater.evaluation.metrics import CLEAN
from bater.runtime.rates import CONFIDENCE, weighted_metrics

# For "clean" and for each attack, the scores, indexed by source image.
Scores = Mapping[str, pd.Series]


def aucs(scores: Scores, weights: pd.DataFrame | None = None) -> np.ndarray:
    """Each attack's AUC, as rows of `weights` x attacks. `weights` has a column for each source image."""
    clean = scores[CLEAN]
    weights = pd.DataFrame(1.0, [0], clean.index) if weights is None else weights
    each = [
        weighted_metrics(
            clean.to_numpy(),
            attacked.to_numpy(),
            weights[clean.index].to_numpy(),
            weights[attacked.index].to_numpy(),
        )[:, 0]
        for name, attacked in scores.items()
        if name != CLEAN
    ]
    return np.stack(each, 1)


def resampled_lead(ours: Scores, theirs: Scores, resamples: int, rng: np.random.Generator) -> list[float]:
    """Our mean AUC less theirs, then the ends of its interval.

    A Bayesian bootstrap gives each source image a weight, which its attacked copies and both detectors share.
    """
    sources = ours[CLEAN].index
    weights = pd.DataFrame(rng.exponential(size=(resamples, len(sources))), columns=sources)
    leads = aucs(ours, weights).mean(1) - aucs(theirs, weights).mean(1)
    tail = (1 - CONFIDENCE) / 2
    return [aucs(ours).mean() - aucs(theirs).mean(), *np.quantile(leads, [tail, 1 - tail])]
