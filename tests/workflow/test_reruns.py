"""What real DVC reruns after each kind of change."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import betabinom

import bater
from bater.data.store import ImageTable
from bater.workflow.recalibrated import recalibrated_metrics
from tests.detectors.tiny import build_detector
from tests.workflow.project import Project

pytestmark = pytest.mark.workflow

LAST = {
    "fit",
    "adaptive@selective",
    "harmless",
    "survivors",
    "evaluate",
    "report",
    "chosen_class",
    "from_source",
}
BRIGHTNESS = """
from bater.signals.signal import Feature, Signal

class Brightness(Signal):
    title = "brightness"

    def summaries(self):
        return {"/pixel_mean": lambda batch: batch.images.mean((1, 2, 3))[:, None]}

    def features(self, sample):
        yield Feature("brightness", sample.summaries["/pixel_mean"][:, 0])

SIGNAL = Brightness
"""


def each(verbs, sets):
    return {f"{verb}@{name}" for verb in verbs.split() for name in sets.split()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("finished"))
    project.run("dvc", "repro")
    project.commit()
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path / "project")


def test_with_no_change_nothing_reruns(project):
    assert project.stages_run_by("repro") == set()
    assert project.run("git", "status", "--porcelain") == ""
    assert project.is_up_to_date()


def test_a_comment_and_a_docstring_in_every_file_rerun_only_the_fingerprints(project):
    for file in [*project.root.glob("bater/**/*.py"), *project.root.glob("stages/*.py")]:
        source = re.sub(r"(?m)^(def .*:)$", r'\1\n    """More words."""', file.read_text())
        file.write_text(f'"""A new docstring."""\n{source}# A comment.\n')
    assert project.stages_run_by("repro") == set()
    assert project.is_up_to_date()


def test_a_change_to_a_detector_that_is_not_used_reruns_only_the_fingerprints(project):
    project.edit("bater/studies/baselines/lid.py", "MOST_DIMENSIONS = 1000", "MOST_DIMENSIONS = 999")
    assert project.stages_run_by("repro") == set()


def test_a_new_signal_is_one_file_and_a_name_and_reruns_no_training_and_no_standard_attack(project):
    (project.root / "bater/signals/brightness.py").write_text(BRIGHTNESS)
    assert project.stages_run_by("repro") == set()
    project.set({"detector.signals": ["brightness"]})
    measuring = {"check", "references"} | each("sample features", "clean fgsm pgd cw")
    assert project.stages_run_by("repro") == measuring | LAST
    assert "brightness" in (project.root / "models/detector/detector.json").read_text()

    project.edit("bater/signals/brightness.py", "[:, 0])", "[:, 0] * 255)")
    assert "features@clean" in project.stages_run_by("repro", "features@clean")
    clean = ImageTable(project.root / "data/images/clean.parquet")
    stored = pd.read_parquet(project.root / "features/distances/clean.parquet")["/brightness"]
    np.testing.assert_allclose(stored, clean.pixels(clean.read()).mean((1, 2, 3)), rtol=1e-4)


def test_a_change_to_training_retrains(project, finished):
    project.edit("bater/training/elbo.py", "loss.backward()", "(loss * loss).backward()")
    assert project.stages_run_by("repro", "train") == {"train"}
    assert project.lock["train"]["outs"] != finished.lock["train"]["outs"]


def test_a_stage_that_is_run_alone_on_changed_code_is_not_taken_for_the_old_codes(project, finished):
    change = '("jpeg", 75)', '("jpeg", 5)'
    project.edit("bater/evaluation/corrupted_scans.py", *change)
    project.run("dvc", "repro", "--single-item", "--force", "harmless")
    assert project.lock["harmless"]["outs"] != finished.lock["harmless"]["outs"]
    project.edit("bater/evaluation/corrupted_scans.py", *reversed(change))
    project.run("dvc", "repro")
    assert project.lock == finished.lock


def test_eps_reruns_the_bounded_attacks_and_metrics_diff_shows_it(project, finished):
    ran = project.stages_run_by("exp", "run", "-S", "attack.eps=0.1")
    assert ran == {"check"} | each("attack sample features", "fgsm pgd") | LAST
    changed = json.loads(project.run("dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    assert changed["detect.pgd.n_adversarial"]["new"] < changed["detect.pgd.n_adversarial"]["old"]
    assert changed["detect.pgd.linf_max"]["new"] == pytest.approx(25 / 255, abs=1e-6)
    assert not {"model.accuracy", "detect.cw.n_adversarial", "detect.cw.attack_success"} & changed.keys()


def test_an_eps_beyond_the_witnesss_budget_trains_it_again(project):
    project.set({"attack.eps": 0.31})
    assert project.stages_run_by("repro", "witness@detector") == {"check", "witness@detector"}


def test_with_a_protected_class_only_its_images_are_attacked_and_the_network_stays(project):
    project.set({"attack.protect": [3, 5]})
    assert "train" not in project.stages_run_by("repro")
    attacked = [*project.root.glob("data/*/*.parquet")]
    attacked = [path for path in attacked if path.stem not in ("train", "clean", "harmless")]
    assert {"pgd", "sparse_l1", "selective", "chosen_class", "from_source"} < {path.stem for path in attacked}
    assert all(set(pd.read_parquet(path)["label"]) == {3, 5} for path in attacked)
    assert project.metrics["clean"]["n"] == 240
    assert "(3, 5)" in (project.root / "reports/private.html").read_text()
    assert "(3, 5)" not in (project.root / "reports/report.html").read_text()


def test_passes_rerun_the_sampling_but_no_attack(project):
    project.set({"sample.passes": 3})
    assert (
        project.stages_run_by("repro")
        == {"check", "references"} | each("sample features", "clean fgsm pgd cw") | LAST
    )


def test_another_distance_reruns_from_the_features_and_moves_baters_metrics(project):
    ran = project.stages_run_by("exp", "run", "-S", "features.distance=kl")
    assert ran == {"check"} | each("features", "clean fgsm pgd cw") | LAST
    changed = json.loads(project.run("dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    assert "bater.detect.cw.auc" in changed


def test_fpr_reruns_from_fit(project):
    project.set({"detector.fpr": 0.4})
    assert project.stages_run_by("repro") == {"check"} | LAST
    assert bater.load(project.root / "models/detector").fpr == 0.4
    assert '"good"' not in project.run("python", "-m", "bater", "verdict", "--json")


def test_an_evaluation_only_attack_and_an_experiment_add_stages_and_leave_the_detector_as_it_was(
    project, finished
):
    changes = [
        "+attack.extra.deepfool={foolbox:L2DeepFoolAttack,images:30,draws:1}",
        "detector.evaluation_only=[deepfool]",
        "experiments.noise_scales=[0.5]",
    ]
    ran = project.stages_run_by("exp", "run", *(f"-S{change}" for change in changes))
    added = each("attack_extra sample_extra features_extra", "deepfool") | {"proposition@0.5"}
    assert ran == added | {"check", "fit", "from_source", "evaluate", "report"}
    assert project.lock["fit"]["outs"] == finished.lock["fit"]["outs"]
    detect = project.metrics["detect"]
    assert (detect["deepfool"]["fitted"], detect["pgd"]["fitted"]) == (0, 1)
    assert detect["deepfool"]["n_adversarial"] > 0


def test_the_reported_evasion_is_what_the_deployed_detector_lets_through(finished):
    table, clean = (
        ImageTable(finished.root / path)
        for path in ("data/stress/selective.parquet", "data/images/clean.parquet")
    )
    pixels, sources = table.pixels(table.read()), clean.with_sources(table.column("source"))
    assert pixels.dtype == np.uint8
    assert abs(pixels.astype(int) - np.stack([sources[each] for each in table.column("source")])).max() <= 76
    verdicts = bater.load(finished.root / "models/detector").scan(pixels)
    passed = (verdicts.label != table.column("label")) & ~verdicts.flagged
    adaptive = finished.metrics["adaptive"]
    assert 0 < passed.mean() == adaptive["selective"]["evasion"] <= adaptive["evasion"]


def test_plotting_code_reruns_the_report_alone(project):
    with (project.root / "bater/report/__init__.py").open("a") as file:
        file.write("CHANGED = 1\n")
    assert project.stages_run_by("repro") == {"report"}


def test_a_temporary_experiment_imports_the_library_that_dvc_hashed(project, tmp_path):
    with (project.root / "bater/report/__init__.py").open("a") as file:
        file.write(f"open({str(tmp_path / 'imported')!r}, 'w').write(__file__)\n")
    project.run("dvc", "exp", "run", "--temp", "--name", "wide", "-S", "detector.fpr=0.5")
    assert "/.dvc/tmp/exps/" in (tmp_path / "imported").read_text()
    changed = json.loads(project.run("dvc", "metrics", "diff", "--json", "HEAD", "wide"))[
        "reports/metrics.json"
    ]
    assert changed["clean.fpr"]["new"] > 0.3


def test_a_queued_sweep_runs_each_value(project):
    project.run("dvc", "exp", "run", "--queue", "--name", "sweep", "-S", "detector.fpr=0.1,0.5")
    project.run("dvc", "exp", "run", "--run-all")
    shown = [project.run("dvc", "metrics", "diff", "--json", "HEAD", f"sweep-{number}") for number in (1, 2)]
    rates = [json.loads(each)["reports/metrics.json"]["clean.fpr"]["new"] for each in shown]
    assert rates == pytest.approx([0.1, 0.5], abs=0.12)


def test_after_a_pull_a_second_clone_repeats_only_what_was_not_pushed(project, tmp_path):
    project.run("dvc", "remote", "add", "--default", "team", str(tmp_path / "remote"))
    project.commit()
    project.run("dvc", "push")
    project.run("git", "clone", "--quiet", ".", str(tmp_path / "second"))
    second = Project(tmp_path / "second")
    second.run("dvc", "pull", "--allow-missing")
    assert (second.root / "reports/report.html").read_bytes() == (
        project.root / "reports/report.html"
    ).read_bytes()
    assert bater.load(second.root / "models/detector").fpr == 0.05
    attacks = each("attack", "fgsm pgd cw") | {"attack_sparse"}
    ran = second.stages_run_by("repro") - {"check"}  # which DVC may restore from its run cache
    assert ran == attacks | LAST - {"fit", "harmless", "evaluate"}
    assert second.run("git", "status", "--porcelain") == ""


def test_a_misspelt_key_stops_a_run_that_would_be_up_to_date(project):
    project.set({"detecter": {"fpr": 0.01}})
    assert "detecter is not a parameter. Did you mean 'detector'?" in project.run(
        "dvc", "repro", succeeds=False
    )


def test_a_learning_rate_in_exponent_form_is_a_number(project):
    assert "train" in project.stages_run_by("exp", "run", "-S", "train.lr=9e-3", "train")
    assert project.settings.train.lr == 9e-3


def test_dvc_draws_the_three_plots(project):
    project.run("dvc", "plots", "show")
    page = (project.root / "dvc_plots/index.html").read_text()
    for expected in ("ROC curves", "Score histograms", "Training", '"series": "pgd"', '"series": "nll"'):
        assert expected in page


def test_the_reported_scores_are_what_the_deployed_detector_gives(finished):
    detector = bater.load(finished.root / "models/detector")
    for name, reported in pd.read_parquet(finished.root / "reports/scores.parquet").groupby("set"):
        (path,) = finished.root.glob(f"data/[is]*/{name}.parquet")
        pixels = ImageTable(path).with_sources(reported["source"])
        verdicts = detector.scan(np.stack([pixels[source] for source in reported["source"]]))
        np.testing.assert_allclose(verdicts.score, reported["score"], rtol=1e-4, atol=1e-3)
        np.testing.assert_array_equal(verdicts.label, reported["predicted"])
        np.testing.assert_array_equal(verdicts.flagged, reported["flagged"])


def test_false_alarms_lie_in_the_beta_binomial_interval_and_attacks_are_caught(finished):
    clean = finished.metrics["clean"]
    low, high = betabinom(clean["n"], 5, clean["n_calibration"] + 1 - 5).interval(0.99)
    assert low <= round(clean["fpr"] * clean["n"]) <= high
    assert finished.metrics["model"]["accuracy"] > 0.8
    assert finished.metrics["detect"]["fgsm"]["auc"] > 0.8


def test_the_threshold_comes_from_the_calibration_split(finished):
    detector, clean = (
        bater.load(finished.root / "models/detector"),
        ImageTable(finished.root / "data/images/clean.parquet"),
    )
    scores = detector.scan(clean.pixels(clean.read())[clean.column("side") == "calibration"]).score
    np.testing.assert_allclose(detector.calibration.scores, np.sort(scores), rtol=1e-4, atol=1e-3)


def test_the_verdict_is_the_reports_and_a_gate(finished):
    found = json.loads(finished.run("python", "-m", "bater", "verdict", "--json"))
    page = html.unescape((finished.root / "reports/report.html").read_text())
    for finding in (found["informed"], found["unseen"], found["alarms"]):
        assert f"<b>{finding['answer']}</b> {finding['evidence']}" in page
    assert finished.metrics["detect"]["sparse_l1"]["fitted"] == 0
    assert "not met" in finished.run(
        "python", "-m", "bater", "verdict", "--require=informed=good", succeeds=False
    )


def test_no_image_serves_two_purposes(finished):
    tables = [
        finished.root / "features/references.parquet",
        *(finished.root / "features/distances").iterdir(),
    ]
    rows = pd.concat(pd.read_parquet(path, columns=["source", "side"]) for path in tables)
    assert set(pd.read_parquet(tables[0])["side"]) == {"train"}
    assert (rows.groupby("source")["side"].nunique() == 1).all()


def test_a_killed_run_leaves_nothing_finished_and_resumes_to_the_same_bytes(finished, tmp_path):
    project = Project.create(tmp_path)
    pattern = "data/images/.cw.parquet.*.partial/new"
    project.kill_when_exists(pattern, "dvc", "repro", "attack@cw")
    (partial,) = tmp_path.glob(pattern)
    assert not (tmp_path / "data/images/cw.parquet").exists()
    assert "attack@cw" in project.stages_run_by("repro")
    assert not partial.exists()
    assert project.lock == finished.lock


@pytest.mark.parametrize("fpr", [0.01, 0.1])
def test_a_recalibrated_copy_gets_the_figures_of_its_own_scans(project, fpr):
    clean, pgd = (ImageTable(project.root / f"data/images/{name}.parquet") for name in ("clean", "pgd"))
    rows = clean.read()
    images, sides = clean.pixels(rows), rows["side"].to_numpy()
    copy = bater.load(project.root / "models/detector")
    copy.recalibrate(images[sides == "calibration"], fpr, known_clean=True).save(project.root / "copy")
    own = recalibrated_metrics(project.root / "copy", project.root, project.metrics)
    assert own["clean"]["fpr"] == pytest.approx(
        copy.scan(images[sides == "evaluation"]).flagged.mean(), abs=1e-6
    )
    scores = pd.read_parquet(project.root / "reports/scores.parquet").query("set == 'pgd' and adversarial")
    successes = np.stack(list(pgd.with_sources(scores["source"]).values()))
    assert own["detect"]["pgd"]["flagged"] == pytest.approx(copy.scan(successes).flagged.mean(), abs=1e-6)
    assert own["adaptive"]["evasion"] >= project.metrics["adaptive"]["evasion"]
    assert ("other_threshold" in own["effort"]) == (fpr < 0.05)
    said = project.run(
        "python", "-m", "bater", "verdict", "--detector", "copy", "--require", f"clean.fpr_target<={fpr}"
    )
    assert f"for a target of {fpr:.0%}" in said

    build_detector().save(project.root / "other")
    with pytest.raises(bater.InputError, match="no recalibrated copy"):
        recalibrated_metrics(project.root / "other", project.root, project.metrics)
