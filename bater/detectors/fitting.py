"""Fitting the regression, and choosing its layers and its option, on the fitting split alone."""

from collections.abc import Iterable, Sequence
from functools import cache
from statistics import fmean
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bater.core.errors import InputError, listing
from bater.data.store import FIT
from bater.detectors.features import FeatureTables
from bater.detectors.heads import CLEAN, Rows, fit_heads, summed_odds
from bater.detectors.method import is_of_channel, layer_of, option_of
from bater.detectors.methods import method_named
from bater.detectors.regression import LogisticHead, Regression
from bater.settings import DetectorSettings

# Cross-validated AUCs closer than this are a tie, which goes to the fewer or the smaller layers.
_TIE = 1e-4


def fitted_attacks(attacks: Iterable[str], settings: DetectorSettings) -> list[str]:
    """The attacks that the detector may be fitted on: all but `evaluation_only`, or none if `clean_only`."""
    if settings.rules == "clean_only":
        return []
    return [attack for attack in attacks if attack not in settings.evaluation_only]


def fitted_corruptions(settings: DetectorSettings) -> Sequence[str]:
    """The benign corruptions among the negatives: those that are listed, or with `auto` the method's own."""
    return method_named(settings.name).corruptions if settings.corruptions == "auto" else settings.corruptions


class FittingSplit:
    """The clean images of the fitting split, and the successful attacks on them that may be fitted on.

    Where a method offers options, an instance holds the features of one: by default the first.
    """

    def __init__(self, tables: FeatureTables, settings: DetectorSettings, option: str | None = None) -> None:
        self.settings = settings
        self.method = method_named(settings.name)
        self.tables = split = tables.split(FIT)
        parts = {CLEAN: split.clean} | {
            name: split.attacked[name].query("adversarial")
            for name in fitted_attacks(split.attacked, settings)
        }
        rows = pd.concat(parts.values())
        self.options = _options(tables.features)
        option = self.options[0] if option is None else option
        self.features = [name for name in tables.features if option_of(name) in ("", option)]
        self.layer_sizes = tables.layer_sizes
        self.values = rows[self.features].to_numpy(np.float64)
        self.sources = rows["source"].to_numpy()
        self.kinds = np.repeat(list(parts), [len(part) for part in parts.values()])
        self.attacks = [name for name, part in parts.items() if name != CLEAN and len(part)]
        self.cross_validated_auc = cache(self._mean_auc)
        if broken := [name for name in self.features if not np.isfinite(rows[name]).all()]:
            raise InputError(
                f"{listing(broken)} is NaN or infinite for some images. Leave it out of detector.layers."
            )

    @classmethod
    def for_one_attack(cls, tables: FeatureTables, settings: DetectorSettings, attack: str) -> Self:
        """The fitting split for one logistic head on one attack, as the paper fits its detectors.

        No such detector is deployed, so `detector.evaluation_only` does not apply.
        """
        return cls(tables.only(attack), settings.model_copy(update={"rules": "one", "evaluation_only": []}))

    def with_option(self, option: str) -> "FittingSplit":
        """The same images, with the features of another of the method's options."""
        return self if len(self.options) == 1 else FittingSplit(self.tables, self.settings, option)

    def _rows(self, layers: Sequence[str]) -> tuple[list[str], Rows]:
        used = np.array([layer_of(name) in (*layers, "") for name in self.features])
        names = [name for name, is_used in zip(self.features, used, strict=True) if is_used]
        of_channel = np.array([is_of_channel(name) for name in names])
        return names, Rows(self.values[:, used], self.kinds, self.sources, of_channel, self.method.invariance)

    def regression(self, layers: Sequence[str]) -> Regression:
        """Fit the logistic heads on the features of these layers, and on those that belong to no layer."""
        names, rows = self._rows(layers)
        heads = [
            LogisticHead(weights=dict(zip(names, weights.tolist(), strict=True)), bias=bias)
            for weights, bias in fit_heads(rows, self.settings.rules)
        ]
        return Regression(rules=heads)

    def layers_of(self, regression: Regression) -> list[str]:
        """The layers that must be sampled to compute this regression's score."""
        return list(self.layer_sizes) if self.method.layer_choice == "all" else regression.layers

    def aucs_by_attack(self, layers: Sequence[str], tuned: bool = False) -> dict[str, float]:
        """Each attack's cross-validated AUC. An image is scored by heads that have not seen its source."""
        _, rows = self._rows(layers)
        scores = np.empty(len(rows.values))
        for seen, unseen in rows.folds():
            heads = fit_heads(rows[seen], self.settings.rules, tuned)
            scores[unseen] = summed_odds(heads, rows.values[unseen])
        return rows.aucs(scores)

    def _mean_auc(self, layers: tuple[str, ...]) -> float:
        return fmean(self.aucs_by_attack(layers).values())

    def auc_of(self, regression: Regression) -> float:
        """The cross-validated AUC, averaged over the attacks, of this regression's layers and option."""
        split = self.with_option(_options(regression.features)[0])
        with threadpool_limits(1):
            return split.cross_validated_auc(tuple(self.layers_of(regression)))


def _options(features: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(option_of, features)))) or [""]


def fit_regression(split: FittingSplit) -> Regression:
    """Fit the regression on the layers that the settings name, or else those that cross-validate best."""
    with threadpool_limits(1):  # the problems are tiny, and threads only add to their time
        if len(split.options) > 1 and split.attacks:
            each = map(split.with_option, split.options)
            split = max(each, key=lambda one: one.cross_validated_auc(tuple(_choose_layers(one))))
        return split.regression(_choose_layers(split))


def _choose_layers(split: FittingSplit) -> list[str]:
    sizes, settings = split.layer_sizes, split.settings
    if settings.layers or split.method.layer_choice == "all":
        return settings.layers or list(sizes)
    share, most = (1, 1) if split.method.layer_choice == "one" else (settings.max_share, settings.max_layers)
    budget = max(share * sum(sizes.values()), min(sizes.values()))
    candidates = [layer for layer in sizes if sizes[layer] <= budget]
    if not split.attacks:
        return candidates[-most:]
    chosen: tuple[str, ...] = ()
    steps = []
    while candidates and len(chosen) < most:
        # The paper ranks layers one by one. Greedy selection judges each beside those already chosen.
        beside = chosen if settings.selection == "greedy" else ()
        aucs = {layer: split.cross_validated_auc((*beside, layer)) for layer in candidates}
        best = min(
            (layer for layer in candidates if aucs[layer] >= max(aucs.values()) - _TIE),
            key=sizes.__getitem__,
        )
        budget -= sizes[best]
        candidates = [layer for layer in candidates if layer != best and sizes[layer] <= budget]
        chosen = (*chosen, best)
        steps.append(chosen)
    best_auc = max(map(split.cross_validated_auc, steps))
    return next(list(layers) for layers in steps if split.cross_validated_auc(layers) >= best_auc - _TIE)


def layer_ranking(split: FittingSplit, regression: Regression) -> pd.DataFrame:
    """A table of each sampled layer's size, its cross-validated AUC alone, and whether it was chosen.

    The AUC is NaN where there is no choice to make.
    """
    layers, chosen = list(split.layer_sizes), split.layers_of(regression)
    ranked = bool(split.attacks) and split.method.layer_choice != "all"
    split = split.with_option(_options(regression.features)[0])
    return pd.DataFrame(
        {
            "layer": layers,
            "values": list(split.layer_sizes.values()),
            "auc": [split.cross_validated_auc((layer,)) if ranked else np.nan for layer in layers],
            "chosen": [layer in chosen for layer in layers],
        }
    )
