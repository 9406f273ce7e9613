"""BATer beside the saved detector, and what `fit` has in common with the comparison of detectors."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import wasserstein_distance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bater import InputError
from bater.core.tables import StoredTable, write_table
from tests.workflow.project import TINY, Project, call

pytestmark = pytest.mark.workflow

LAYERS = ["conv1", "relu1", "pool1", "conv2", "relu2", "pool2", "dense", "relu3", "logits"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    params = TINY | {"experiments.detectors": ["invariant_fast"], "adaptive.images": 4, "adaptive.steps": 2}
    params["witness.name"] = "none"  # a compared detector has none
    project = Project.create(tmp_path_factory.mktemp("finished"), params)
    project.run_in_process()
    return project


def rerun(project, *prefixes):
    for stage in project.stages():
        if stage.name.startswith(prefixes):
            call(stage, project.settings, project.root)


def test_each_distance_is_scipys_to_the_nearest_reference_of_the_predicted_class(finished):
    references, sampled, distances = (
        pd.read_parquet(finished.root / "features" / name)
        for name in ("references.parquet", "activations/pgd.parquet", "bater/pgd.parquet")
    )
    assert [column for column in distances if "/" in column] == [f"{layer}/distance" for layer in LAYERS]
    for layer in LAYERS:
        for row in range(5):
            of_class = references[references["label"] == sampled["predicted"][row]][f"{layer}/quantiles"]
            nearest = min(wasserstein_distance(sampled[f"{layer}/quantiles"][row], each) for each in of_class)
            assert distances[f"{layer}/distance"][row] == pytest.approx(nearest, rel=1e-4)


def test_baters_auc_is_near_that_of_a_plain_regression_on_the_stored_distances(finished):
    clean, attacked = (
        pd.read_parquet(finished.root / f"features/bater/{name}.parquet") for name in ("clean", "fgsm")
    )
    correct = clean["source"][clean["predicted"] == clean["label"]]
    attacked = attacked[attacked["source"].isin(correct) & (attacked["predicted"] != attacked["label"])]
    rows = pd.concat([clean.assign(attacked=0), attacked.assign(attacked=1)])
    fit, judged = (rows[rows["side"] == side] for side in ("fit", "evaluation"))
    columns = [f"{layer}/distance" for layer in LAYERS]
    plain = make_pipeline(StandardScaler(), LogisticRegression()).fit(fit[columns], fit["attacked"])
    expected = roc_auc_score(judged["attacked"], plain.decision_function(judged[columns]))
    reported = finished.metrics["bater"]["detect"]
    assert list(reported) == ["fgsm", "pgd", "cw"]
    assert reported["fgsm"]["auc"] == pytest.approx(expected, abs=0.03)
    assert expected > 0.9


def test_another_distance_moves_baters_metrics_and_not_the_saved_detectors(finished, tmp_path):
    project = finished.copy(tmp_path / "project")
    project.set({"features.distance": "kl"})
    rerun(project, "features", "fit", "evaluate")
    assert project.metrics["bater"]["detect"]["cw"]["auc"] != finished.metrics["bater"]["detect"]["cw"]["auc"]
    assert project.metrics["detect"] == finished.metrics["detect"]


def test_a_compared_detector_is_fitted_as_the_saved_one_is(finished, tmp_path, monkeypatch):
    project = finished.copy(tmp_path / "project")
    monkeypatch.setattr("stages.compare.best_heads", lambda tables, settings: settings)
    rerun(project, "compare")
    table = pd.read_parquet(project.root / "reports/tables/detectors/invariant_fast.parquet")
    rows = table[table["fitted_on"] == "all"]
    for metric in ("auc", "flagged", "tpr_at_1"):
        saved = [finished.metrics["detect"][attack][metric] for attack in rows["attack"]]
        np.testing.assert_allclose(rows[metric], saved, atol=5e-4)
    assert list(rows["attack"]) == ["fgsm", "pgd", "cw"]


def test_the_run_stops_if_no_attack_succeeds(finished, tmp_path):
    project = finished.copy(tmp_path / "project")
    project.set({"detector.evaluation_only": ["cw"]})
    for name in ("fgsm", "pgd"):  # as if the attacks had changed no answer
        clean = project.root / "features/distances/clean.parquet"
        pd.read_parquet(clean).assign(linf=0.004, l2=0.1).pipe(write_like, clean, name)
    saved = (project.root / "models/detector/detector.json").stat().st_mtime_ns
    with pytest.raises(InputError, match=r"None of fgsm.*pgd fooled the network.*clean_only"):
        rerun(project, "fit")
    assert (project.root / "models/detector/detector.json").stat().st_mtime_ns == saved


def write_like(frame, model, name):
    write_table(model.with_stem(name), [pa.Table.from_pandas(frame)], StoredTable(model).metadata)
