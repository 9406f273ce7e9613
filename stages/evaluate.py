"""Judge the saved detector on the evaluation split."""

import pandas as pd

from bater.attacks.ball import usable_budget
from bater.core.storage import versioned, write_json
from bater.core.tables import StoredTable, write_frame
from bater.data.store import ImageTable
from bater.evaluation.corrupted_scans import corruption_metrics
from bater.evaluation.evasion import effort_metrics, evasion_metrics, read_attempts
from bater.evaluation.metrics import (
    bater_metrics,
    class_table,
    histogram_points,
    metrics,
    roc_points,
    score_table,
    single_attack_metrics,
    with_scanned,
)
from bater.fitting.selection import fitted_attacks, fitted_corruptions
from bater.fitting.tables import FeatureTables
from bater.settings import Settings
from bater.workflow.provenance import write_provenance
from stages import paths
from stages.detector import saved_detector
from stages.runner import run


def evaluate(settings: Settings) -> None:
    resamples, seed, attacks = settings.evaluate.resamples, settings.seed, settings.attack.names
    tables = FeatureTables.read(paths.distances("clean"), {name: paths.distances(name) for name in attacks})
    detector = saved_detector(settings)
    calibration, fitted = detector.calibration, fitted_attacks(attacks, settings.detector)
    scores = score_table(tables, detector.description.regression, calibration)
    for name in settings.attack.sparse_names:
        scores, attacks = (
            with_scanned(scores, detector, name, ImageTable(paths.sparse(name))),
            [*attacks, name],
        )
    write_frame(paths.SCORES, scores)
    write_frame(paths.BY_CLASS, class_table(scores, attacks, resamples, seed))
    singly = single_attack_metrics(tables, settings.detector, resamples, seed)
    write_frame(paths.SINGLE_ATTACK, pd.DataFrame({"attack": name, **row} for name, row in singly.items()))
    write_json(paths.plot("roc"), versioned({"points": roc_points(scores)}))
    write_json(paths.plot("scores"), versioned({"points": histogram_points(scores)}))

    results = metrics(scores, attacks, calibration, resamples, seed)
    if StoredTable(paths.distances("clean")).metadata.get("model_labelled"):
        results["model"] = dict.fromkeys(results["model"])  # without labels, accuracy is not measured
    for name, of_attack in results["detect"].items():
        of_attack["fitted"] = int(name in fitted)
    distances = {name: paths.bater_distances(name) for name in tables.attacked}
    if (of_bater := FeatureTables.read(paths.bater_distances("clean"), distances)).columns:
        results["bater"] = bater_metrics(of_bater, settings.detector, resamples, seed)
    attempts = read_attempts({name: paths.adaptive(name) for name in settings.adaptive.names})
    budget = usable_budget(settings.attack.eps, settings.attack.round_to_8_bits)
    results["adaptive"] = evasion_metrics(attempts, scores, budget, resamples, seed)
    results["effort"] = effort_metrics(settings.adaptive, len(detector.classes))
    corrupted = StoredTable(paths.CORRUPTIONS).read().to_pandas()
    results["harmless"] = corruption_metrics(corrupted, calibration, fitted_corruptions(settings.detector))
    write_json(paths.METRICS, versioned(results))
    write_provenance()


if __name__ == "__main__":
    run(evaluate)
