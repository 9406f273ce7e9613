"""Fitting and evaluating a detector for a study, by the same steps as the one that is deployed."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from bater.data.store import EVALUATION, ImageTable
from bater.evaluation.metrics import CLEAN, attack_metrics, class_table, score_table
from bater.fitting.assembly import assemble
from bater.fitting.fit import with_fitting_rows
from bater.fitting.selection import FittingSplit, fit_regression, for_one_attack
from bater.fitting.tables import FeatureTables
from bater.models.bayesian import BayesianNetwork
from bater.models.model import draw_models
from bater.settings import DetectorSettings, Settings

ALL_ATTACKS, ALL_CLASSES = "all", -1


def with_detector(settings: Settings, name: str, passes: int | None = None) -> Settings:
    """Return the settings with the detector `name`, and optionally another number of passes.

    A detector other than the configured one chooses its own layers, and is free of `detector.max_share`,
    which only serves speed.
    """
    own: dict[str, Any] = {}
    if name != settings.detector.name:
        own = {"name": name, "signals": [], "alarms": [], "layers": [], "max_share": 1.0}
    sample = settings.sample.model_copy(update={"passes": passes or settings.sample.passes})
    return settings.model_copy(
        update={"detector": settings.detector.model_copy(update=own), "sample": sample}
    )


def measure(
    network: BayesianNetwork, train: ImageTable, images: Mapping[str, ImageTable], settings: Settings
) -> FeatureTables:
    """Compute the detector's features for `images`, which holds "clean" and some attacks.

    The rows that `fit` adds to the fitting split are among them.
    """
    models = draw_models(network, settings.sample.passes, settings.seed)
    with TemporaryDirectory() as scratch:
        assembly = assemble(models, train, settings, Path(scratch, "references.sample"))
        return with_fitting_rows(assembly.measure(images, Path(scratch)), assembly, images[CLEAN])


@threadpool_limits.wrap(1)
def best_heads(tables: FeatureTables, settings: DetectorSettings) -> DetectorSettings:
    """Return the settings with one logistic head or one for each attack, as cross-validation prefers."""

    def cross_validated(candidate: DetectorSettings) -> float:
        split = FittingSplit(tables, candidate)
        return split.tuned().best_auc() if split.attacks else 0.0

    candidates = [settings.model_copy(update={"rules": heads}) for heads in ("one", "per_attack")]
    return max(candidates, key=cross_validated)


def trial_metrics(
    tables: FeatureTables, settings: Settings, fitted_on: str = ALL_ATTACKS, by_class: bool = False
) -> pd.DataFrame:
    """Fit a detector and return its metrics: a row for each attack, and with `by_class` for each class."""
    detector, resamples, seed = settings.detector, settings.evaluate.resamples, settings.seed
    if fitted_on == ALL_ATTACKS:
        regression = fit_regression(tables, detector)
    else:
        regression = fit_regression(tables.only(fitted_on), for_one_attack(detector))
    scores = score_table(tables, regression, tables.calibrate(regression, detector.fpr))
    attacks = [name for name, rows in tables.split(EVALUATION).attacked.items() if len(rows)]
    rows = pd.DataFrame(
        {"attack": attack, "label": ALL_CLASSES, **attack_metrics(scores, attack, resamples, seed)}
        for attack in attacks
    )
    if by_class:
        rows = pd.concat([rows, class_table(scores, attacks, resamples, seed)], ignore_index=True)
    numeric = rows.columns.drop(["attack", "label", "n_adversarial", "n_attacked"])
    return rows.astype(dict.fromkeys(numeric, float)).assign(
        detector=detector.name,
        network=settings.model.mode,
        passes=settings.sample.passes,
        fitted_on=fitted_on,
        features=", ".join(regression.features),
        accuracy=scores["source_correct"][scores["set"] == CLEAN].mean(),
    )
