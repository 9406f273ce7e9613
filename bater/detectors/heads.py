"""The weights of a score's rules, from a matrix with one row an image and one column a feature."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

CLEAN = ""
FOLDS = 5
_INVERSE_PENALTY = 10.0
# A layer has many channels, and most say little. Their features are scaled by one of these before the
# penalty applies, so each rule leans on them only as far as its attack's examples bear out.
CHANNEL_SCALES = (0.0, 0.03, 0.1, 0.3)
_UNTUNED_SCALE = 0.1
# Fewer successes than this can nearly always be split from the clean images, by features that mean nothing.
FEW_POSITIVES = 10

Weights = tuple[np.ndarray, float]


@dataclass(frozen=True)
class Rows:
    """`kinds` holds CLEAN or an attack's name for each image, and `of_channel` a boolean for each feature."""

    values: np.ndarray
    kinds: np.ndarray
    sources: np.ndarray
    of_channel: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        return Rows(self.values[rows], self.kinds[rows], self.sources[rows], self.of_channel)

    @property
    def clean(self) -> np.ndarray:
        return self.kinds == CLEAN

    @property
    def attacks(self) -> list[str]:
        return [kind for kind in dict.fromkeys(self.kinds.tolist()) if kind != CLEAN]

    def against(self, attack: str) -> "Rows":
        return self[self.clean | (self.kinds == attack)]

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """An image and its copies stay in one fold."""
        return GroupKFold(min(FOLDS, len(set(self.sources)))).split(self.values, groups=self.sources)

    def aucs(self, scores: np.ndarray) -> dict[str, float]:
        pairs = {attack: self.clean | (self.kinds == attack) for attack in self.attacks}
        return {name: roc_auc_score(self.kinds[rows] == name, scores[rows]) for name, rows in pairs.items()}

    def centre_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the clean images: a blatant attack would otherwise flatten a feature for the subtle ones."""
        clean = self.values[self.clean]
        spread = clean.std(0)
        return clean.mean(0), np.where(spread > 0, spread, 1.0)


def fit_heads(rows: Rows, kind: str, tuned: bool = True) -> list[Weights]:
    """`kind` is a value of `detector.rules`. Layers are compared untuned, since tuning takes 20 fits."""
    if kind == "clean_only":
        return _any_unusual(rows)
    if not rows.attacks:
        return [plain_mean(rows)]
    parts = map(rows.against, rows.attacks) if kind == "per_attack" else [rows]
    return [_tuned(part) if tuned else _logistic(part, _UNTUNED_SCALE) for part in parts]


def summed_odds(rules: list[Weights], values: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce([values @ weights + bias for weights, bias in rules])


def plain_mean(rows: Rows) -> Weights:
    """With no attack to learn from, every standardised feature counts alike."""
    centre, scale = rows.centre_and_scale()
    weights = ~rows.of_channel / ((~rows.of_channel).sum() * scale)
    return weights, -float(weights @ centre)


def _any_unusual(rows: Rows) -> list[Weights]:
    """A rule for each standardised feature. Their summed odds are a soft maximum: one is enough to alarm."""
    centre, scale = rows.centre_and_scale()
    return [(weights, -float(weights @ centre)) for weights in np.diag(1 / scale)[~rows.of_channel]]


def _tuned(rows: Rows) -> Weights:
    if not rows.of_channel.any() or len(set(rows.sources[~rows.clean])) < FOLDS:
        return _logistic(rows, 0.0)

    def cross_validated_loss(channel_scale: float) -> float:
        scores = np.empty(len(rows.values))
        for seen, unseen in rows.folds():
            scores[unseen] = summed_odds([_logistic(rows[seen], channel_scale)], rows.values[unseen])
        # Not the AUC: rules are summed as odds, so one that is sure and wrong drowns the others.
        return float(_shares(rows) @ np.logaddexp(0, np.where(rows.clean, scores, -scores)))

    return _logistic(rows, min(CHANNEL_SCALES, key=cross_validated_loss))


def _shares(rows: Rows) -> np.ndarray:
    """Clean images weigh half, and each attack an equal part of the rest."""
    names, kind, counts = np.unique(rows.kinds, return_inverse=True, return_counts=True)
    return np.where(rows.clean, 0.5, 0.5 / (len(names) - 1)) / counts[kind]


def _logistic(rows: Rows, channel_scale: float) -> Weights:
    if rows.clean.all():  # a fold of a side with very few successes
        return plain_mean(rows)
    centre, scale = rows.centre_and_scale()
    factors = np.where(rows.of_channel, channel_scale, 1.0) / scale
    used = factors > 0
    scaled, positives = ((rows.values - centre) * factors)[:, used], int((~rows.clean).sum())
    # A few are not weighed up to match the clean images: each counts once, against a unit Gaussian prior.
    inverse_penalty, total = (
        (1.0, 2 * positives) if positives < FEW_POSITIVES else (_INVERSE_PENALTY, len(scaled))
    )
    model = LogisticRegression(C=inverse_penalty, solver="newton-cholesky")
    model.fit(scaled, ~rows.clean, sample_weight=_shares(rows) * total)
    weights = np.zeros(len(factors))
    weights[used] = model.coef_[0] * factors[used]
    return weights, float(model.intercept_[0] - weights @ centre)
