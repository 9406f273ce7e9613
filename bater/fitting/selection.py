"""Fitting the alarms, and choosing their layers and options, on the fitting split alone."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, compress
from statistics import fmean

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bater.core.errors import InputError, listing
from bater.data.store import FIT
from bater.fitting.heads import CLEAN, Rows, Weights, fit_heads, on_some_features, summed_odds
from bater.fitting.tables import FeatureTables
from bater.runtime.alarms import WITNESS, WITNESS_DOUBT, Alarm, LogisticHead, Regression
from bater.runtime.task import SINGLE_LABEL, Task
from bater.settings import DetectorSettings
from bater.signals import signal_class
from bater.signals.recipes import Recipe, alarm_recipes

# Cross-validated AUCs closer than this are a tie, which goes to the fewer or the smaller layers.
_TIE = 1e-4
_CLEAN_WEIGHTS = (0.5, 0.99)


def fitted_attacks(attacks: Iterable[str], settings: DetectorSettings) -> list[str]:
    """Return the attacks that may be fitted on: all but `evaluation_only`, or none under `clean_only`."""
    if settings.rules == "clean_only":
        return []
    return [attack for attack in attacks if attack not in settings.evaluation_only]


def fitted_corruptions(settings: DetectorSettings) -> Sequence[str]:
    """Return the benign corruptions among the negatives: those listed, or with `auto` the recipes' own."""
    if settings.corruptions != "auto":
        return settings.corruptions
    return list(dict.fromkeys(kind for each in alarm_recipes(settings).values() for kind in each.corruptions))


def for_one_attack(settings: DetectorSettings) -> DetectorSettings:
    """Return the settings for one logistic head on the only attack of a table, as the paper fits them."""
    return settings.model_copy(update={"rules": "one", "evaluation_only": []})


class FittingSplit:
    """One alarm's features of the fitting split: its clean images, and the successes that may be fitted on.

    The alarm is that of `recipe`, by default the detector's first. Of a signal that offers options, an
    instance holds the features of the one in `options`, by default the first.
    """

    def __init__(
        self,
        tables: FeatureTables,
        settings: DetectorSettings,
        recipe: Recipe | None = None,
        options: Mapping[str, str] | None = None,
    ) -> None:
        self.settings, self.recipe = settings, recipe or alarm_recipes(settings)[settings.name]
        # A head is best near the rate at which its two errors cost the same.
        self.clean_weight = (
            float(np.clip(1 - 2 * settings.fpr, *_CLEAN_WEIGHTS)) if self.recipe.for_the_rate else 0.5
        )
        self.tables = split = tables.split(FIT)
        parts = {CLEAN: split.clean} | {
            name: split.attacked[name].query("adversarial")
            for name in fitted_attacks(split.attacked, settings)
        }
        rows = pd.concat(parts.values())
        own = [column for column in tables.columns if column.signal in self.recipe.signals]
        # A recipe may do without one of its signals, but one that the user added must count.
        absent = [name for name in self.recipe.signals if all(column.signal != name for column in own)]
        if silent := [name for name in absent if name in settings.signals or not own]:
            raise InputError(f"The signal {silent[0]} gives no feature for this model. Leave it out.")
        self.offered = {
            signal: list(dict.fromkeys(each.option for each in own if each.signal == signal and each.option))
            for signal in dict.fromkeys(column.signal for column in own if column.option)
        }
        self.options = {signal: offered[0] for signal, offered in self.offered.items()} | dict(options or {})
        self.columns = [column for column in own if column.option in ("", self.options.get(column.signal))]
        self.choices = {signal: signal_class(signal).layer_choice for signal in self.recipe.signals}
        # The layers that there is a choice among.
        self.layer_sizes = {
            column.layer: tables.layer_sizes[column.layer]
            for column in self.columns
            if column.layer and self.choices[column.signal] != "all"
        }
        self.values = rows[[column.name for column in self.columns]].to_numpy(np.float64)
        self.sources = rows["source"].to_numpy()
        self.kinds = np.repeat(list(parts), [len(part) for part in parts.values()])
        self.attacks = [name for name, part in parts.items() if name != CLEAN and len(part)]
        self.cross_validated_auc = cache(self._mean_auc)
        if broken := [column.name for column in self.columns if not np.isfinite(rows[column.name]).all()]:
            raise InputError(
                f"{listing(broken)} is NaN or infinite for some images. Leave it out of detector.layers."
            )

    def with_option(self, signal: str, option: str) -> "FittingSplit":
        """Return the same images with the features of another of this signal's options."""
        return FittingSplit(self.tables, self.settings, self.recipe, self.options | {signal: option})

    def rows(self, layers: Sequence[str]) -> tuple[list[str], Rows]:
        """Return the names and values of the features, leaving out those of layers that were not chosen."""
        used = [each.layer in (*layers, "") or self.choices[each.signal] == "all" for each in self.columns]
        columns = list(compress(self.columns, used))
        of_channel = np.array([column.of_channel for column in columns])
        weighing = self.recipe.invariance, self.clean_weight
        rows = Rows(self.values[:, used], self.kinds, self.sources, of_channel, *weighing)
        return [column.name for column in columns], rows

    def heads(self, names: list[str], rows: Rows, tuned: bool = True) -> list[Weights]:
        """Fit the heads on these rows, and last one for each of `detector.traces` on the same images.

        That one reads only the signals of pixels, and learns from every attempt. So it also knows an attack
        that was made on another network, and that leaves the classifier unsure like any hard image.
        """
        heads = fit_heads(rows, self.settings.rules, tuned)
        of_pixels = {each.name for each in self.columns if signal_class(each.signal).reads_only_pixels}
        used, clean = np.isin(names, list(of_pixels)), rows[rows.clean]
        for name in self.settings.traces if used.any() and self.settings.rules == "per_attack" else ():
            if name in fitted_attacks(self.tables.attacked, self.settings):
                tried = self.tables.attacked[name]
                tried = tried[(tried["linf"] > 0) & tried["source"].isin(rows.sources)]
                both = clean.beside(tried[names].to_numpy(np.float64), name, tried["source"].to_numpy())
                heads += [on_some_features(both, used)] if len(tried) else []
        return heads

    def alarm(self, layers: Sequence[str]) -> Alarm:
        """Fit the logistic heads, with these layers chosen."""
        names, rows = self.rows(layers)
        heads = [
            LogisticHead(weights=dict(zip(names, weights.tolist(), strict=True)), bias=bias)
            for weights, bias in self.heads(names, rows)
        ]
        return Alarm(heads=heads)

    def unseen_scores(self, layers: Sequence[str], tuned: bool) -> np.ndarray:
        """Score each row by heads that were fitted without its image."""
        names, rows = self.rows(layers)
        scores = np.empty(len(rows.values))
        for seen, unseen in rows.folds():
            heads = self.heads(names, rows[seen], tuned)
            scores[unseen] = summed_odds(heads, rows.values[unseen])
        return scores

    def aucs_by_attack(self, layers: Sequence[str], tuned: bool = False) -> dict[str, float]:
        """Compute each attack's cross-validated AUC."""
        return self.rows(layers)[1].aucs(self.unseen_scores(layers, tuned))

    def _mean_auc(self, layers: tuple[str, ...]) -> float:
        return fmean(self.aucs_by_attack(layers).values())

    def best_auc(self) -> float:
        """Compute the cross-validated AUC of the layers that would be chosen, averaged over the attacks."""
        return self.cross_validated_auc(tuple(choose_layers(self)))

    def tuned(self) -> "FittingSplit":
        """Return the split with the option of each signal that cross-validates best, chosen in turn."""
        split = self
        for signal, offered in self.offered.items() if self.attacks else ():
            split = max((split.with_option(signal, option) for option in offered), key=FittingSplit.best_auc)
        return split


@threadpool_limits.wrap(1)  # the problems are tiny, and threads only add to their time
def fit_regression(
    tables: FeatureTables, settings: DetectorSettings, task: Task = SINGLE_LABEL
) -> Regression:
    """Fit each of the detector's alarms, and add the witness's if the tables hold its feature.

    Several alarms are standardised: each reaches 0 at its share of the false alarms, and -1 at its median.
    """
    recipes, alarms, clean = alarm_recipes(settings), {}, tables.split(FIT).clean
    of_witness = settings.witness_share if WITNESS in tables.signals else 0
    for name, recipe in recipes.items():
        split = FittingSplit(tables, settings, recipe).tuned()
        alarms[name] = split.alarm(layers := choose_layers(split))
        if of_witness or len(recipes) > 1:
            # Heads score their own clean rows too low, and would take several times their share.
            scores = split.unseen_scores(layers, tuned=True)[split.kinds == CLEAN]
            fpr = settings.fpr * (1 - of_witness) / len(recipes)
            alarms[name] = _standardised(alarms[name], scores, clean, fpr, task)
    if of_witness:
        clean = clean.drop_duplicates("source")  # the corrupted copies come last
        alarm = Alarm(heads=[LogisticHead(weights={WITNESS_DOUBT: 1.0}, bias=0.0)])
        alarms[WITNESS] = _standardised(
            alarm, clean[WITNESS_DOUBT].to_numpy(), clean, settings.fpr * of_witness, task
        )
    return Regression(alarms=alarms, protected=task.protected)


def _standardised(alarm: Alarm, scores: np.ndarray, clean: pd.DataFrame, fpr: float, task: Task) -> Alarm:
    """Return the alarm with the centre and scale at which its `scores` of the `clean` rows flag `fpr`."""
    exempt = (clean["predicted"] == task.safe_answer).to_numpy()
    high, middle = np.quantile(np.where(exempt, scores.min(), scores), 1 - fpr), np.median(scores)
    return alarm.model_copy(update={"centre": float(high), "scale": float(abs(high - middle)) or 1.0})


def choose_layers(split: FittingSplit) -> list[str]:
    """Return the layers that the settings name, or else those that cross-validate best."""
    sizes, settings = split.layer_sizes, split.settings
    if settings.layers or not sizes:
        return settings.layers
    share, most = (1, 1) if "one" in split.choices.values() else (settings.max_share, settings.max_layers)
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
        tied = (layer for layer in candidates if aucs[layer] >= max(aucs.values()) - _TIE)
        best = min(tied, key=sizes.__getitem__)
        budget -= sizes[best]
        candidates = [layer for layer in candidates if layer != best and sizes[layer] <= budget]
        chosen = (*chosen, best)
        steps.append(chosen)
    best_auc = max(map(split.cross_validated_auc, steps))
    return next(list(layers) for layers in steps if split.cross_validated_auc(layers) >= best_auc - _TIE)


def layer_ranking(tables: FeatureTables, settings: DetectorSettings, regression: Regression) -> pd.DataFrame:
    """Tabulate each of the signals' layers: its size, its cross-validated AUC alone, and whether it is read.

    The AUC is that of the first alarm, and NaN where it has no choice to make.
    """
    features = set(regression.features)
    options = {each.signal: each.option for each in tables.columns if each.option and each.name in features}
    split, read = FittingSplit(tables, settings, options=options), tables.layers_read_by(regression)
    layers = list(dict.fromkeys(chain(*tables.signals.values())))
    ranked = split.layer_sizes if split.attacks else {}
    return pd.DataFrame(
        {
            "layer": pd.Series(layers, dtype=str),
            "values": [tables.layer_sizes[layer] for layer in layers],
            "auc": [split.cross_validated_auc((layer,)) if layer in ranked else np.nan for layer in layers],
            "chosen": pd.Series([layer in chain(*read.values()) for layer in layers], dtype=bool),
        }
    )
