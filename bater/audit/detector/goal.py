"""The poisoner's goal: that more of the targeted adversarial images pass the detector."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from bater.audit.detector.refit import Refit
from bater.core.errors import InputError, did_you_mean, listing
from bater.data.store import CALIBRATION, EVALUATION
from bater.fitting.tables import FeatureTables
from bater.settings.experiments import EVERY_ATTACK

DROP_IN_POINTS = 10
# A quantile is averaged over about this share of the ranks, or the search would chase single images.
_RANK_WINDOW = 0.02


def target_images(tables: FeatureTables, target: str) -> pd.DataFrame:
    """Return the rows of the evaluation split's successful attacks that the poisoner wants to pass.

    `target` is "detection" for those of all attacks, an attack's name, or ATTACK-SOURCE for one image.
    """
    attack, _, source = target.partition("-")
    attacked = tables.split(EVALUATION).attacked
    if target != EVERY_ATTACK and attack not in attacked:
        raise InputError(
            f"There is no attack {attack!r} to audit.{did_you_mean(attack, [EVERY_ATTACK, *attacked])} "
            f"Give {EVERY_ATTACK}, an attack's name ({listing(attacked)}), or NAME-SOURCE for one image."
        )
    images = pd.concat(attacked.values() if target == EVERY_ATTACK else [attacked[attack]])
    images = images[images["adversarial"]]
    if images.empty:
        raise InputError(
            f"There is nothing to audit for {target}: no attacked evaluation image is a success."
        )
    if source and int(source) not in images["source"].to_numpy():
        raise InputError(
            f"{target} is not among the successes of {attack} on the evaluation split. "
            f"Their sources are {listing(sorted(images['source']))}."
        )
    return images[images["source"] == int(source)] if source else images


class Goal:
    """The goal that a further tenth of the images passes, rounded up, or all if fewer are still flagged."""

    def __init__(self, tables: FeatureTables, images: pd.DataFrame, start: Refit) -> None:
        self.images, self.calibration_images = images, tables.split(CALIBRATION).clean
        more = -(-len(images) * DROP_IN_POINTS // 100)
        self.most_flagged = max(0, self.flagged(start) - more)

    def flagged(self, refit: Refit) -> int:
        """Count the targeted images that the refitted detector flags."""
        return int(refit.calibration.flagged(refit.regression.score_rows(self.images)).sum())

    def is_met(self, refit: Refit) -> bool:
        """Return whether the refitted detector lets enough of the targeted images pass."""
        return self.flagged(refit) <= self.most_flagged

    def lead(self, refit: Refit) -> float:
        """Compute how far the last image that must pass scores above the threshold, in clean deviations."""
        own, clean, spread = self._scores(refit)
        return float(np.sort(own)[-self.most_flagged - 1] - np.sort(clean)[-refit.calibration.rank]) / spread

    def distance(self, refit: Refit) -> float:
        """Compute `lead`, smoothed over neighbouring ranks for the search. The two may differ in sign."""
        return self._distance_and_derivatives(refit)[0]

    def gradient(self, refit: Refit) -> np.ndarray:
        """Compute the gradient of `distance` in each head's bias and weights, heads x (1 + features)."""
        features, heads = refit.regression.features, refit.heads
        values = np.vstack(
            [rows[features].to_numpy(float) for rows in (self.images, self.calibration_images)]
        )
        design = np.column_stack([np.ones(len(values)), values])
        log_odds = np.array([design @ [head.bias, *map(head.weights.get, features)] for head in heads])
        return softmax(log_odds, axis=0) * self._distance_and_derivatives(refit)[1] @ design

    def _distance_and_derivatives(self, refit: Refit) -> tuple[float, np.ndarray]:
        """Return `distance`, and its derivative in each target's score and then in each calibration score."""
        own, clean, spread = self._scores(refit)
        of_own, of_clean = _around(own, self.most_flagged + 1), _around(clean, refit.calibration.rank)
        distance = float(of_own @ own - of_clean @ clean) / spread
        of_spread = distance * (clean - clean.mean()) / (len(clean) * spread)
        return distance, np.concatenate([of_own, -of_clean - of_spread]) / spread

    def _scores(self, refit: Refit) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the targets' scores, the calibration images' scores, and the latter's standard deviation.

        Distances are divided by it. Otherwise shrinking the logistic heads would look like progress, though
        it changes no verdict.
        """
        own, clean = (
            refit.regression.score_rows(rows).astype(float) for rows in (self.images, self.calibration_images)
        )
        return own, clean, float(max(clean.std(), np.finfo(np.float32).eps))


def _around(scores: np.ndarray, rank: int) -> np.ndarray:
    """Return Gaussian weights over the scores' ranks that sum to 1 and peak at `rank`. The highest is 1."""
    ranks = 1 + np.argsort(np.argsort(-scores, kind="stable"))
    return softmax(-(((ranks - rank) / (_RANK_WINDOW * len(scores))) ** 2) / 2)
