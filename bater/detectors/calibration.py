"""Turning a score into a p-value and a flag, by the scores of clean images that nothing was fitted on."""

import numpy as np

from bater.core.errors import InputError
from bater.settings import require_resolvable

_MOST_FEATURE_ROWS = 200


def kept_for_explanations(count: int) -> np.ndarray:
    """The positions, evenly spread among `count` clean images, of those whose features are kept."""
    return np.linspace(0, count - 1, min(count, _MOST_FEATURE_ROWS)).round().astype(int)


class Calibration:
    """The sorted scores of clean held-out images, and the false positive rate `fpr` to flag at.

    `features` holds the regression's features of some of those images, a row each. Only explanations read it.
    """

    def __init__(self, scores: np.ndarray, fpr: float, features: np.ndarray | None = None) -> None:
        require_resolvable(fpr, len(scores))
        if not np.isfinite(scores).all():
            raise InputError("Some calibration images get a score that is NaN or infinite.")
        self.scores = np.sort(scores)
        self.fpr = float(fpr)
        self.features = features

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """(1 + calibration scores at or above the score) / (n + 1). NaN or infinity gets the smallest."""
        below = np.searchsorted(self.scores, np.where(np.isfinite(scores), scores, np.inf), side="left")
        return (1 + len(self.scores) - below) / (len(self.scores) + 1)

    def flagged(self, scores: np.ndarray) -> np.ndarray:
        """Whether each score's p-value is at most `fpr`."""
        return self.p_values(scores) <= self.fpr + 1e-12

    @property
    def rank(self) -> int:
        """The threshold's place among the scores, counted from the highest."""
        return int(self.fpr * (len(self.scores) + 1) + 1e-9)

    @property
    def threshold(self) -> float:
        """The score above which an image is flagged."""
        return float(self.scores[-self.rank])
