"""Fitting the logistic heads of a score, on a matrix of images x features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

CLEAN = ""
FOLDS = 5
_INVERSE_PENALTY = 10.0
# A layer has many channels, and most say little. Their features are scaled by one of these before the
# penalty applies, so a head relies on them only as far as its attack bears out.
CHANNEL_SCALES = (0.0, 0.03, 0.1, 0.3)
_UNTUNED_SCALE = 0.1
# Fewer successes than this can nearly always be separated from the clean images by meaningless features.
FEW_POSITIVES = 10
# At a low rate a few clean images set the threshold, and one overconfident head would set it for all. So from
# this `clean_weight`, each head is scaled to fit its cross-validated scores (Platt, 1999).
_CALIBRATED_FROM = 0.95

Weights = tuple[np.ndarray, float]


@dataclass(frozen=True)
class Rows:
    """The features of clean and attacked images, as the matrix `values`, images x features.

    For each image, `kinds` holds CLEAN or an attack's name, and `sources` the clean image that it came from.
    For each feature, `of_channel` says whether it is that of a single channel. `invariance` is the recipe's.
    `clean_weight` is the clean images' share of a head's loss.
    """

    values: np.ndarray
    kinds: np.ndarray
    sources: np.ndarray
    of_channel: np.ndarray
    invariance: float = 0.0
    clean_weight: float = 0.5

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        return replace(self, values=self.values[rows], kinds=self.kinds[rows], sources=self.sources[rows])

    @property
    def clean(self) -> np.ndarray:
        return self.kinds == CLEAN

    @property
    def plain(self) -> np.ndarray:
        """The mask of the features that are not a single channel's, or of all if there are none."""
        return ~self.of_channel | self.of_channel.all()

    @property
    def attacks(self) -> list[str]:
        return [kind for kind in dict.fromkeys(self.kinds.tolist()) if kind != CLEAN]

    def against(self, attack: str) -> "Rows":
        """Return the clean rows and those of one attack."""
        return self[self.clean | (self.kinds == attack)]

    def beside(self, values: np.ndarray, attack: str, sources: np.ndarray) -> "Rows":
        """Return these rows, followed by those of one more attack."""
        kinds, sources = np.append(self.kinds, [attack] * len(values)), np.append(self.sources, sources)
        return replace(self, values=np.vstack([self.values, values]), kinds=kinds, sources=sources)

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's training and test rows. An image and its attacked copies stay in one fold."""
        return GroupKFold(min(FOLDS, len(set(self.sources)))).split(self.values, groups=self.sources)

    def aucs(self, scores: np.ndarray) -> dict[str, float]:
        """Compute the AUC of the scores for each attack against the clean images."""
        pairs = {attack: self.clean | (self.kinds == attack) for attack in self.attacks}
        return {name: roc_auc_score(self.kinds[rows] == name, scores[rows]) for name, rows in pairs.items()}

    def centre_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Compute each feature's mean and standard deviation among the clean images.

        Over all images, a blatant attack would flatten a feature for the subtle ones.
        """
        clean = self.values[self.clean]
        spread = clean.std(0)
        return clean.mean(0), np.where(spread > 0, spread, 1.0)

    def invariance_penalty(self) -> np.ndarray:
        """Compute the matrix M for which weights w add w M w / 2 to a head's mean log loss.

        That is `invariance` times the variance of the score among the clean rows of one source.
        """
        clean = pd.DataFrame(self.values[self.clean])
        deviations = (clean - clean.groupby(self.sources[self.clean]).transform("mean")).to_numpy()
        return 2 * self.invariance * deviations.T @ deviations / len(deviations)


def fit_heads(rows: Rows, kind: str, tuned: bool = True) -> list[Weights]:
    """Fit the weights and bias of each logistic head. `kind` is a value of `detector.rules`.

    With `tuned`, cross-validation chooses the scale of the channels' features. Layers are compared untuned,
    since tuning takes 20 fits.
    """
    if kind == "clean_only":
        return _one_head_per_feature(rows)
    if not rows.attacks:
        return [plain_mean(rows)]
    parts = map(rows.against, rows.attacks) if kind == "per_attack" else [rows]
    return [_tuned(part) if tuned else _logistic(part, _UNTUNED_SCALE) for part in parts]


def on_some_features(rows: Rows, used: np.ndarray) -> Weights:
    """Fit one head that gives weight only to the features that the mask `used` marks."""
    weights = np.zeros(len(used))
    weights[used], bias = _tuned(replace(rows, values=rows.values[:, used], of_channel=rows.of_channel[used]))
    return weights, bias


def summed_odds(heads: list[Weights], values: np.ndarray) -> np.ndarray:
    """Compute the score of each row: the log of the sum of the heads' odds."""
    return np.logaddexp.reduce([values @ weights + bias for weights, bias in heads])


def plain_mean(rows: Rows) -> Weights:
    """Return a head that averages the standardised features but the channels', for want of any attack."""
    centre, scale = rows.centre_and_scale()
    weights = rows.plain / (rows.plain.sum() * scale)
    return weights, -float(weights @ centre)


def _one_head_per_feature(rows: Rows) -> list[Weights]:
    """Return a head for each standardised feature. Their summed odds are a soft maximum, so any can flag."""
    centre, scale = rows.centre_and_scale()
    return [(weights, -float(weights @ centre)) for weights in np.diag(1 / scale)[rows.plain]]


def _tuned(rows: Rows) -> Weights:
    """Fit one head, with the one of CHANNEL_SCALES that has the least cross-validated log loss."""
    # Where all features are channels', a scale of 0 would leave none.
    scales = CHANNEL_SCALES[1:] if rows.of_channel.all() else CHANNEL_SCALES
    if len(set(rows.sources[~rows.clean])) < FOLDS:
        return _logistic(rows, scales[0])

    @cache
    def unseen_scores(channel_scale: float) -> np.ndarray:
        scores = np.empty(len(rows.values))
        for seen, unseen in rows.folds():
            scores[unseen] = summed_odds([_logistic(rows[seen], channel_scale)], rows.values[unseen])
        return scores

    def loss(channel_scale: float) -> float:
        # Not the AUC: heads are summed as odds, so one that is confidently wrong drowns the others.
        scores = unseen_scores(channel_scale)
        return float(_sample_weights(rows) @ np.logaddexp(0, np.where(rows.clean, scores, -scores)))

    best = min(scales, key=loss) if rows.of_channel.any() else 0.0
    weights, bias = _logistic(rows, best)
    if rows.clean_weight < _CALIBRATED_FROM:
        return weights, bias
    platt = LogisticRegression(C=_INVERSE_PENALTY)
    platt.fit(unseen_scores(best)[:, None], ~rows.clean, _sample_weights(rows) * len(rows.values))
    return platt.coef_[0, 0] * weights, float(platt.coef_[0, 0] * bias + platt.intercept_[0])


def _sample_weights(rows: Rows) -> np.ndarray:
    """Compute each row's weight in the loss. The attacks share equally what the clean images leave."""
    names, kind, counts = np.unique(rows.kinds, return_inverse=True, return_counts=True)
    return np.where(rows.clean, rows.clean_weight, (1 - rows.clean_weight) / (len(names) - 1)) / counts[kind]


def inverse_root(precision: np.ndarray) -> np.ndarray:
    """Compute a matrix B with B' P B = I, for a symmetric and positive definite P."""
    values, vectors = np.linalg.eigh(precision)
    return vectors / np.sqrt(values)


def _logistic(rows: Rows, channel_scale: float) -> Weights:
    if rows.clean.all():  # a fold of a split with very few successes
        return plain_mean(rows)
    centre, scale = rows.centre_and_scale()
    factors = np.where(rows.of_channel, channel_scale, 1.0) / scale
    used = factors > 0
    scaled, positives = ((rows.values - centre) * factors)[:, used], int((~rows.clean).sum())
    # With few positives, each counts once against a unit Gaussian prior, and is not weighted up.
    few = positives < FEW_POSITIVES
    inverse_penalty, total = (1.0, 2 * positives) if few else (_INVERSE_PENALTY, len(scaled))
    # In this basis, the plain L2 penalty that scikit-learn knows is the sum of both.
    basis = np.eye(used.sum())
    if rows.invariance:
        penalty = (rows.invariance_penalty() * np.outer(factors, factors))[np.ix_(used, used)]
        basis = inverse_root(basis + inverse_penalty * total * penalty)
        scaled = scaled @ basis
    model = LogisticRegression(C=inverse_penalty, solver="newton-cholesky")
    model.fit(scaled, ~rows.clean, sample_weight=_sample_weights(rows) * total)
    weights = np.zeros(len(factors))
    weights[used] = basis @ model.coef_[0] * factors[used]
    return weights, float(model.intercept_[0] - weights @ centre)
