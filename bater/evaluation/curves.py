"""Points for plots. Each has a `series`: "clean" or an attack's name."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from bater.evaluation.metrics import CLEAN

_MOST_ROC_POINTS = 200
_BINS = 50

Points = list[dict[str, Any]]


def counted_scores(scores: pd.DataFrame) -> dict[str, np.ndarray]:
    """The scores of the clean images, and of each attack's successes if it has any."""
    counted = scores[((scores["set"] == CLEAN) | scores["adversarial"]) & np.isfinite(scores["score"])]
    return {str(name): rows["score"].to_numpy() for name, rows in counted.groupby("set", sort=False)}


def roc_points(scores: pd.DataFrame) -> Points:
    """Points on the ROC curve of each attack that succeeded at least once."""
    by_set = counted_scores(scores)
    clean = by_set.pop(CLEAN)
    points = []
    for attack, attacked in by_set.items():
        fpr, tpr, _ = roc_curve(
            np.repeat([0, 1], [len(clean), len(attacked)]), np.concatenate([clean, attacked])
        )
        kept = np.linspace(0, len(fpr) - 1, min(len(fpr), _MOST_ROC_POINTS)).round().astype(int)
        points += [{"series": attack, "fpr": round(fpr[i], 6), "tpr": round(tpr[i], 6)} for i in kept]
    return points


def histogram_points(scores: pd.DataFrame) -> Points:
    """Each set's histogram of asinh(score), since blatant attacks score far above the threshold."""
    by_set = {name: np.arcsinh(values.astype(float)) for name, values in counted_scores(scores).items()}
    edges = np.histogram_bin_edges(np.concatenate(list(by_set.values())), _BINS)
    return [
        {"series": name, "asinh_score": round(centre, 4), "share": round(count / len(values), 6)}
        for name, values in by_set.items()
        for centre, count in zip((edges[1:] + edges[:-1]) / 2, np.histogram(values, edges)[0], strict=True)
    ]
