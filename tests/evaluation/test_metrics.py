import numpy as np
import pytest
from sklearn.metrics import auc, roc_auc_score

from bater.evaluation.metrics import histogram_points, metrics, roc_points, score_table, single_attack_metrics
from bater.runtime.alarms import Alarm, LogisticHead, Regression
from bater.settings import DetectorSettings
from tests.detectors.synthetic import feature_tables

REGRESSION = Regression(
    alarms={"bater": Alarm(heads=[LogisticHead(weights={"other/distance": 2.0}, bias=-1.0)])}
)


def evaluate(tables):
    calibration = tables.calibrate(REGRESSION, 0.05)
    scores = score_table(tables, REGRESSION, calibration)
    return scores, metrics(scores, list(tables.attacked), calibration, 100, seed=0)


def test_metrics_follow_the_protocol_written_as_a_loop():
    tables = feature_tables()
    _, found = evaluate(tables)
    clean = {row["source"]: row for row in tables.clean.to_dict("records") if row["side"] == "evaluation"}
    tried = [
        row
        for row in tables.attacked["quiet"].to_dict("records")
        if row["source"] in clean and clean[row["source"]]["predicted"] == 0
    ]
    positives = [row["other/distance"] for row in tried if row["predicted"] != 0]
    negatives = [row["other/distance"] for row in clean.values()]
    threshold = sorted(tables.clean["other/distance"][:200])[-10]

    quiet = found["detect"]["quiet"]
    assert (quiet["n_adversarial"], quiet["n_attacked"], found["clean"]["n"]) == (
        len(positives),
        len(tried),
        600,
    )
    for value, expected in [
        (quiet["auc"], roc_auc_score([0] * 600 + [1] * len(positives), negatives + positives)),
        (quiet["attack_success"], len(positives) / len(tried)),
        (quiet["flagged"], np.mean(np.array(positives) > threshold)),
        (found["clean"]["fpr"], np.mean(np.array(negatives) > threshold)),
        (found["model"]["accuracy"], np.mean([row["predicted"] == 0 for row in clean.values()])),
    ]:
        assert value == pytest.approx(expected, abs=1e-6)


def test_the_plots_agree_with_the_metrics():
    scores, found = evaluate(feature_tables())
    curve = [(point["fpr"], point["tpr"]) for point in roc_points(scores) if point["series"] == "quiet"]
    assert auc(*zip(*curve, strict=True)) == pytest.approx(found["detect"]["quiet"]["auc"], abs=1e-3)
    for series in ("clean", "quiet", "loud"):
        shares = [point["share"] for point in histogram_points(scores) if point["series"] == series]
        assert sum(shares) == pytest.approx(1, abs=1e-4)


def test_an_attack_that_never_succeeds_has_counts_and_null_metrics():
    scores, found = evaluate(feature_tables(success=0))
    quiet = found["detect"]["quiet"]
    assert (quiet["n_adversarial"], quiet["attack_success"], quiet["auc"], quiet["l2_median"]) == (
        0,
        0,
        None,
        None,
    )
    assert roc_points(scores) == []


def test_each_single_attack_detector_is_fitted_for_its_own_attack():
    found = single_attack_metrics(
        feature_tables(), DetectorSettings(name="bater", rules="one", max_layers=1), 100, seed=0
    )
    assert {name: row["layers"] for name, row in found.items()} == {"loud": ["small"], "quiet": ["other"]}
    assert found["loud"]["auc"] == 1
