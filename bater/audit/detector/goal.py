"""What the poisoner wants: that more of some adversarial images pass."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from bater.audit.detector.refit import Refit
from bater.core.errors import InputError, did_you_mean, listing
from bater.data.store import CALIBRATION, EVALUATION
from bater.detectors.features import FeatureTables
from bater.settings.experiments import EVERY_ATTACK

DROP_IN_POINTS = 10
# A quantile is averaged over about this share of the ranks, or the search would chase single images.
_RANK_WINDOW = 0.02


def target_images(tables: FeatureTables, target: str) -> pd.DataFrame:
    """The evaluation side's successes of all attacks, of one, or the one called ATTACK-SOURCE."""
    attack, _, source = target.partition("-")
    attacked = tables.side(EVALUATION).attacked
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
            f"{target} is not among the successes of {attack} on the evaluation side. "
            f"Their sources are {listing(sorted(images['source']))}."
        )
    return images[images["source"] == int(source)] if source else images


class Goal:
    """That a tenth more of the images pass, rounded up, or else all of them. So one image must pass."""

    def __init__(self, tables: FeatureTables, images: pd.DataFrame, start: Refit) -> None:
        self.images, self.calibration_images = images, tables.side(CALIBRATION).clean
        more = -(-len(images) * DROP_IN_POINTS // 100)
        self.most_flagged = max(0, self.flagged(start) - more)

    def flagged(self, refit: Refit) -> int:
        return int(refit.calibration.flagged(refit.regression.score_rows(self.images)).sum())

    def is_met(self, refit: Refit) -> bool:
        return self.flagged(refit) <= self.most_flagged

    def lead(self, refit: Refit) -> float:
        """From the threshold up to the last image that must pass, in deviations of the clean scores."""
        own, clean, spread = self._scores(refit)
        return float(np.sort(own)[-self.most_flagged - 1] - np.sort(clean)[-refit.calibration.rank]) / spread

    def distance(self, refit: Refit) -> float:
        """The lead, smoothed over neighbouring ranks for the search. Its sign need not be the verdict's."""
        return self._distance_and_pulls(refit)[0]

    def gradient(self, refit: Refit) -> np.ndarray:
        """Of the distance: rules x (the bias, then the regression's features)."""
        features, rules = refit.regression.features, refit.regression.rules
        values = np.vstack(
            [rows[features].to_numpy(float) for rows in (self.images, self.calibration_images)]
        )
        design = np.column_stack([np.ones(len(values)), values])
        log_odds = np.array([design @ [rule.bias, *map(rule.weights.get, features)] for rule in rules])
        return softmax(log_odds, axis=0) * self._distance_and_pulls(refit)[1] @ design

    def _distance_and_pulls(self, refit: Refit) -> tuple[float, np.ndarray]:
        """A pull is the distance's derivative in one score: of the images, then of the calibration images."""
        own, clean, spread = self._scores(refit)
        of_own, of_clean = _around(own, self.most_flagged + 1), _around(clean, refit.calibration.rank)
        distance = float(of_own @ own - of_clean @ clean) / spread
        of_spread = distance * (clean - clean.mean()) / (len(clean) * spread)
        return distance, np.concatenate([of_own, -of_clean - of_spread]) / spread

    def _scores(self, refit: Refit) -> tuple[np.ndarray, np.ndarray, float]:
        """With their unit, or weaker rules would look like progress, though they change no verdict."""
        own, clean = (
            refit.regression.score_rows(rows).astype(float) for rows in (self.images, self.calibration_images)
        )
        return own, clean, float(max(clean.std(), np.finfo(np.float32).eps))


def _around(scores: np.ndarray, rank: int) -> np.ndarray:
    """Shares that sum to 1, and peak at the score of that rank. The highest has rank 1."""
    ranks = 1 + np.argsort(np.argsort(-scores, kind="stable"))
    return softmax(-(((ranks - rank) / (_RANK_WINDOW * len(scores))) ** 2) / 2)
