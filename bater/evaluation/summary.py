"""All the metrics of one run, in the layout of reports/metrics.json."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bater.attacks.ball import usable_budget
from bater.detectors.detector import Detector
from bater.evaluation.corrupted_scans import corruption_metrics
from bater.evaluation.evasion import effort_metrics, evasion_metrics
from bater.evaluation.metrics import bater_metrics, metrics
from bater.fitting.selection import fitted_attacks, fitted_corruptions
from bater.fitting.tables import FeatureTables
from bater.settings import Settings


def run_metrics(
    settings: Settings,
    detector: Detector,
    scores: pd.DataFrame,
    bater_features: FeatureTables,
    attempts: pd.DataFrame,
    attackers: Mapping[str, pd.DataFrame],
    corrupted: pd.DataFrame,
    model_labelled: bool,
) -> dict[str, Any]:
    """Compute the metrics from the scores, BATer's distances, the adaptive attempts and the corrupted scans.

    If the labels are the model's own answers (`model_labelled`), its accuracy is not measured, and is None.
    """
    attack, resamples, seed = settings.attack, settings.evaluate.resamples, settings.seed
    results = metrics(scores, [*attack.names, *attack.sparse_names], detector.calibration, resamples, seed)
    if model_labelled:
        results["model"] = dict.fromkeys(results["model"])
    for name, of_attack in results["detect"].items():
        of_attack["fitted"] = int(name in fitted_attacks(attack.names, settings.detector))
    if bater_features.columns:
        results["bater"] = bater_metrics(bater_features, settings.detector, resamples, seed)
    if protected := detector.task.protected:
        results["protected"] = {"classes": len(protected)}
    if detector.description.network.no_gradient:
        results["model"]["gradients"] = 0
    budget = usable_budget(attack.eps, attack.round_to_8_bits)
    return results | {
        "adaptive": evasion_metrics(attempts, scores, budget, resamples, seed, attackers),
        "effort": effort_metrics(settings.adaptive, len(detector.classes), settings.witness.name),
        "harmless": corruption_metrics(
            corrupted, detector.calibration, fitted_corruptions(settings.detector)
        ),
    }
