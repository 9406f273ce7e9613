"""Fitting the regression and choosing its layers, on the fitting side alone."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from bater.data.store import FIT
from bater.detectors.features import FeatureTables
from bater.detectors.method import layer_of
from bater.detectors.regression import Regression, Rule
from bater.errors import InputError, listing
from bater.settings import DetectorSettings

_FOLDS = 5
_INVERSE_PENALTY = 10.0
# Cross-validated AUCs closer than this are a tie, which goes to the fewer or the smaller layers.
_TIE = 1e-4
_CLEAN = ""


class FittingSide:
    """The clean images of the fitting side, and the attacks on them that succeeded."""

    def __init__(self, tables: FeatureTables, settings: DetectorSettings) -> None:
        self.settings = settings
        side = tables.side(FIT)
        parts = {_CLEAN: side.clean} | {
            name: rows[rows["adversarial"]] for name, rows in side.attacked.items()
        }
        rows = pd.concat(parts.values())
        self.features = tables.features
        self.layer_sizes = tables.layer_sizes
        self.values = rows[self.features].to_numpy(np.float64)
        self.sources = rows["source"].to_numpy()
        self.kinds = np.repeat(list(parts), [len(part) for part in parts.values()])
        self.attacks = [name for name, part in parts.items() if name != _CLEAN and len(part)]
        self.cross_validated_auc = cache(self._mean_auc)
        if broken := [name for name in self.features if not np.isfinite(rows[name]).all()]:
            raise InputError(
                f"{listing(broken)} is NaN or infinite for some images. Leave it out of detector.layers."
            )

    def _columns(self, layers: Sequence[str]) -> list[int]:
        return [i for i, name in enumerate(self.features) if layer_of(name) in (*layers, "")]

    def regression(self, layers: Sequence[str]) -> Regression:
        columns = self._columns(layers)
        names = [self.features[column] for column in columns]
        rules = [
            Rule(weights=dict(zip(names, weights.tolist(), strict=True)), bias=bias)
            for weights, bias in self._rules(self.values[:, columns], self.kinds)
        ]
        return Regression(rules=rules)

    def _rules(self, values: np.ndarray, kinds: np.ndarray) -> list[tuple[np.ndarray, float]]:
        attacks = [attack for attack in self.attacks if attack in kinds]
        if self.settings.rules == "one" or not attacks:
            return [_fit(values, kinds)]
        pairs = [np.isin(kinds, [_CLEAN, attack]) for attack in attacks]
        return [_fit(values[rows], kinds[rows]) for rows in pairs]

    def aucs_by_attack(self, layers: Sequence[str]) -> dict[str, float]:
        """Cross-validated: each image is scored by a regression that has not seen its source."""
        values = self.values[:, self._columns(layers)]
        scores = np.empty(len(values))
        folds = GroupKFold(min(_FOLDS, len(set(self.sources))))
        for seen, unseen in folds.split(values, groups=self.sources):
            rules = self._rules(values[seen], self.kinds[seen])
            scores[unseen] = np.logaddexp.reduce([values[unseen] @ weights + bias for weights, bias in rules])
        pairs = {attack: np.isin(self.kinds, [_CLEAN, attack]) for attack in self.attacks}
        return {name: roc_auc_score(self.kinds[rows] == name, scores[rows]) for name, rows in pairs.items()}

    def _mean_auc(self, layers: tuple[str, ...]) -> float:
        return fmean(self.aucs_by_attack(layers).values())


def _fit(values: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, float]:
    """Logistic regression. Clean images weigh half, and each attack an equal part of the rest."""
    clean = kinds == _CLEAN
    centre, spread = values[clean].mean(0), values[clean].std(0)
    # Scaled by the clean images: a blatant attack would otherwise flatten the feature for the subtle ones.
    scale = np.where(spread > 0, spread, 1.0)
    if clean.all():  # nothing to learn from, so every feature counts alike
        weights, bias = np.full(values.shape[1], 1 / values.shape[1]), 0.0
    else:
        names, kind, counts = np.unique(kinds, return_inverse=True, return_counts=True)
        shares = np.where(clean, 0.5, 0.5 / (len(names) - 1)) / counts[kind]
        model = LogisticRegression(C=_INVERSE_PENALTY, solver="newton-cholesky")
        model.fit((values - centre) / scale, ~clean, sample_weight=shares * len(values))
        weights, bias = model.coef_[0], float(model.intercept_[0])
    return weights / scale, bias - float(weights / scale @ centre)


def fit_regression(side: FittingSide) -> Regression:
    """On the layers that the settings name, or else on those that cross-validation prefers."""
    with threadpool_limits(1):  # the problems are tiny, and threads only add to their time
        return side.regression(side.settings.layers or _choose_layers(side))


def _choose_layers(side: FittingSide) -> list[str]:
    sizes, settings = side.layer_sizes, side.settings
    room = max(settings.max_share * sum(sizes.values()), min(sizes.values()))
    candidates = [layer for layer in sizes if sizes[layer] <= room]
    if not side.attacks:
        return candidates[-settings.max_layers :]
    chosen: tuple[str, ...] = ()
    steps = []
    while candidates and len(chosen) < settings.max_layers:
        # The paper ranks layers one by one. Greedy selection judges each beside those already chosen.
        beside = chosen if settings.selection == "greedy" else ()
        aucs = {layer: side.cross_validated_auc((*beside, layer)) for layer in candidates}
        best = min(
            (layer for layer in candidates if aucs[layer] >= max(aucs.values()) - _TIE),
            key=sizes.__getitem__,
        )
        room -= sizes[best]
        candidates = [layer for layer in candidates if layer != best and sizes[layer] <= room]
        chosen = (*chosen, best)
        steps.append(chosen)
    best_auc = max(map(side.cross_validated_auc, steps))
    return next(list(layers) for layers in steps if side.cross_validated_auc(layers) >= best_auc - _TIE)


def layer_ranking(side: FittingSide, regression: Regression) -> pd.DataFrame:
    """Each candidate's cross-validated AUC on its own. It is missing where no attack succeeded."""
    layers = list(side.layer_sizes)
    return pd.DataFrame(
        {
            "layer": layers,
            "values": list(side.layer_sizes.values()),
            "auc": [side.cross_validated_auc((layer,)) if side.attacks else np.nan for layer in layers],
            "chosen": [layer in regression.layers for layer in layers],
        }
    )
