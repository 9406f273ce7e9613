"""Compute the saved detector's scores, metrics and curves on the evaluation split."""

import pandas as pd

from bater.core.storage import versioned, write_json
from bater.core.tables import StoredTable, write_frame
from bater.data.store import ImageTable
from bater.evaluation.evasion import read_attempts
from bater.evaluation.metrics import (
    class_table,
    histogram_points,
    roc_points,
    score_table,
    single_attack_metrics,
    with_scanned,
)
from bater.evaluation.summary import run_metrics
from bater.fitting.tables import FeatureTables
from bater.settings import OTHER_ATTACKERS, Settings
from bater.workflow import paths
from bater.workflow.provenance import write_provenance
from stages.detector import saved_detector
from stages.runner import run


def evaluate(settings: Settings) -> None:
    resamples, seed, attacks = settings.evaluate.resamples, settings.seed, settings.attack.names
    tables = FeatureTables.read(paths.distances("clean"), {name: paths.distances(name) for name in attacks})
    detector = saved_detector(settings)
    scores = score_table(tables, detector.description.regression, detector.calibration)
    for name in settings.attack.sparse_names:
        scores = with_scanned(scores, detector, name, ImageTable(paths.sparse(name)))
    write_frame(paths.SCORES, scores)
    write_frame(
        paths.BY_CLASS, class_table(scores, [*attacks, *settings.attack.sparse_names], resamples, seed)
    )
    singly = single_attack_metrics(tables, settings.detector, resamples, seed)
    write_frame(paths.SINGLE_ATTACK, pd.DataFrame({"attack": name, **row} for name, row in singly.items()))
    write_json(paths.plot("roc"), versioned({"points": roc_points(scores)}))
    write_json(paths.plot("scores"), versioned({"points": histogram_points(scores)}))

    of_bater = FeatureTables.read(
        paths.bater_distances("clean"), {name: paths.bater_distances(name) for name in attacks}
    )
    attempts = read_attempts({name: paths.adaptive(name) for name in settings.adaptive.names})
    attackers = {name: read_attempts({name: paths.attacker(name)}) for name in OTHER_ATTACKERS}
    corrupted = StoredTable(paths.CORRUPTIONS).read().to_pandas()
    model_labelled = bool(StoredTable(paths.distances("clean")).metadata.get("model_labelled"))
    results = run_metrics(
        settings, detector, scores, of_bater, attempts, attackers, corrupted, model_labelled
    )
    write_json(paths.METRICS, versioned(results))
    write_provenance()


if __name__ == "__main__":
    run(evaluate)
