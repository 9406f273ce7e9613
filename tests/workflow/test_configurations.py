"""Other settings than the default, through every stage."""

import contextlib
import re
import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_model

import bater
from bater.audit.detector.goal import target_images
from bater.audit.detector.refit import FittingRows
from bater.cli.main import main
from bater.data.store import FIT, ImageTable
from bater.fitting import added_rows as refit
from bater.fitting import fit
from bater.report.wording import percent
from bater.runtime.alarms import WITNESS
from tests.workflow.project import TINY, Project, call

pytestmark = pytest.mark.workflow

FEW_STEPS = {
    "data.path": "images",
    "data.calibration": 19,
    "data.test_limit": 35,
    "data.fit_share": 0.5,
    "train.epochs": 1,
    "train.mixed_precision": False,
    **{f"attack.{name}.images": 4 for name in ("fgsm", "pgd", "cw")},
    **{f"attack.{name}.draws": 1 for name in ("fgsm", "pgd", "cw")},
    "attack.pgd.steps": 2,
    "attack.cw.steps": 2,
    "attack.cw.searches": 1,
    "attack.cw.hold": 0,
    "sample.passes": 2,
    "references.per_class": 1,
    "adaptive.attacks": ["selective"],
    "adaptive.images": 2,
    "adaptive.steps": 2,
    "adaptive.restarts": 1,
    "adaptive.targets": 1,
    "adaptive.long_steps": 2,
    "attack.sparse": {"norms": ["l1", "l0"], "images": 2, "draws": 1, "steps": 2, "l1_eps": 12.0},
    "evaluate.resamples": 100,
}
FACTORY = """
from torch import nn

def build():
    layers = nn.Conv2d(1, 4, 5, 2), nn.BatchNorm2d(4), nn.ReLU(True), nn.Flatten(), nn.Linear(576, 10)
    return nn.Sequential(*layers)
"""


def write_class_folders(root, classes, each):
    rng = np.random.default_rng(0)
    for name in classes:
        (root / name).mkdir(parents=True)
        for number in range(each):
            Image.fromarray(rng.integers(0, 256, (20, 24, 3), np.uint8)).save(root / name / f"{number}.png")


def clean_images(project):
    table = ImageTable(project.root / "data/images/clean.parquet")
    return table.pixels(table.read())


@pytest.mark.parametrize(("preset", "classes", "size"), [("cifar10", 10, 32), ("imagenet-sub", 143, 64)])
def test_the_papers_presets_run_at_their_true_width(preset, classes, size, tmp_path):
    project = Project.create(tmp_path, {})
    with contextlib.chdir(tmp_path):
        assert main(["preset", preset]) == 0
    listed = project.settings.data.classes
    names = [*listed, "n01440764"] if listed else [str(number) for number in range(classes)]
    write_class_folders(tmp_path / "images", names, each=2 if listed else 10)
    # After one epoch on noise, the network gets too few images right for an attack to succeed on any.
    project.set({**FEW_STEPS, "train.batch_size": 32, "detector.rules": "clean_only"})
    project.run_in_process()

    detector = bater.load(tmp_path / "models/detector")
    assert (len(detector.classes), detector.shape) == (classes, (3, size, size))
    assert detector.classifier.passes[0].body.conv5_3.out_channels == 512
    assert np.isfinite(detector.scan(clean_images(project)[:2]).score).all()
    assert project.metrics["clean"]["n"] == 8


@pytest.mark.parametrize(
    "preset", ["cifar10-hardened", "cifar10-hardened-gpu", "cifar10-smoothed", "photos-hardened"]
)
def test_the_hardening_presets_run_on_a_narrow_network(preset, tmp_path):
    project = Project.create(tmp_path, {})
    with contextlib.chdir(tmp_path):
        assert main(["preset", preset]) == 0
    write_class_folders(tmp_path / "images", list("abcd"), each=36)
    small = {"data.size": [16, 16], "model.width": 0.05, "model.pretrained": False, "train.validation": 8}
    small |= {"adaptive.outside_steps": 2, "adaptive.outside_queries": 5, "adaptive.outside_targets": 3}
    small["detector.rules"] = "clean_only"  # no attack need succeed on a network that has learnt nothing
    project.set(FEW_STEPS | small | {"certify.votes": 10, "certify.draws": 10, "certify.attack_steps": 1})
    project.run_in_process()

    page, settings = (tmp_path / "reports/report.html").read_text(), project.settings
    assert ("Evasion against the false-alarm rate" in page) == bool(settings.experiments.evasion_curve)
    assert ('id="smoothing-1"' in page) == bool(settings.experiments.smoothing)
    assert ('id="before-and-after"' in page) == ("before" in settings.defences.compare)
    if settings.defences.compare:
        table = page.partition('id="before-and-after"')[2].partition("</table>")[0]
        before = pd.read_parquet(tmp_path / "reports/tables/defences/before.parquet").iloc[0]
        after = project.metrics
        shares = [before["clean_accuracy"], after["model"]["accuracy"], before["fpr"], after["clean"]["fpr"]]
        shares += [before["evasion"], after["adaptive"]["evasion"]]
        assert re.findall("<b>(.*?)</b>", table) == [percent(share) for share in shares]


def test_with_eps_0_no_bounded_attack_succeeds_and_the_run_ends_well(tmp_path):
    project = Project.create(tmp_path, {**TINY, "attack.eps": 0})
    project.run_in_process()
    for name in ("fgsm", "pgd"):
        figures = project.metrics["detect"][name]
        assert (figures["n_adversarial"], figures["auc"], figures["tpr_at_5"]) == (0, None, None)
    assert project.metrics["detect"]["cw"]["n_adversarial"] > 0


def test_the_papers_options_run_together(tmp_path):
    options = {
        "detector.name": "bater",
        "detector.rules": "one",
        "model.mode": "twin",
        "attack.round_to_8_bits": False,
        "sample.pca": 5,
        "sample.keep_raw": True,
        "features.distance": "kl",
        "features.reduce": "pooled",
        "detector.layers": ["pool2", "logits"],
    }
    project = Project.create(tmp_path, TINY | options)
    project.run_in_process()
    stored = pd.read_parquet(tmp_path / "features/activations/pgd.parquet").iloc[0]
    assert (len(stored["pool2/quantiles"]), len(stored["pool2/raw"])) == (5, 12 * 4 * 4)
    assert project.metrics["detect"]["pgd"]["linf_max"] == pytest.approx(0.3)
    scores = bater.load(tmp_path / "models/detector").scan(clean_images(project)[-240:]).score
    reported = pd.read_parquet(tmp_path / "reports/scores.parquet").query("set == 'clean'")["score"]
    np.testing.assert_allclose(scores, reported, rtol=1e-3, atol=1e-3)


@pytest.fixture(scope="module")
def attacked(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("attacked"), TINY | {"adaptive.attacks": []})
    for stage in project.stages():
        if stage.name.startswith(("check", "prepare", "train", "witness", "randomise", "attack")):
            call(stage, project.settings, project.root)
    return project


@pytest.mark.parametrize(
    ("method", "rules"),
    [
        ("channels", "per_attack"),
        ("combined", "clean_only"),
        ("odd", "one"),
        ("dknn", "one"),
        ("margin", "one"),
    ],
)
def test_the_figures_of_another_method_are_about_the_saved_detector(method, rules, attacked, tmp_path):
    project = attacked.copy(tmp_path / "project")
    project.set({"detector.name": method, "detector.rules": rules, "detector.max_layers": 1})
    for stage in project.stages():
        if not stage.name.startswith(("check", "prepare", "train", "witness", "randomise", "attack")):
            call(stage, project.settings, project.root)
    scores = bater.load(project.root / "models/detector").scan(clean_images(project)[-240:]).score
    reported = pd.read_parquet(project.root / "reports/scores.parquet").query("set == 'clean'")["score"]
    np.testing.assert_allclose(scores, reported, rtol=1e-2, atol=1e-2)
    assert project.metrics["adaptive"]["evasion"] is None
    assert project.metrics["detect"]["pgd"]["fitted"] == (rules != "clean_only")


def test_refitting_learns_from_its_own_attacks_on_the_fitting_side_alone(attacked, tmp_path, monkeypatch):
    project = attacked.copy(tmp_path / "project")
    project.set({"detector.name": "channels", "detector.refit": {"rounds": 2, "steps": 10, "restarts": 1}})
    rounds, real = [], fit.refit_rounds
    monkeypatch.setattr(fit, "refit_rounds", lambda *given: rounds.extend(real(*given)) or rounds)
    for stage in project.stages():
        if stage.name.startswith(("references", "sample", "features", "fit")):
            call(stage, project.settings, project.root)

    found = rounds[-1].tables.attacked[refit.ATTACK]
    assert len(found) == sum(each.fooled for each in rounds) > rounds[0].fooled
    assert set(found["side"]) == {FIT}
    detector = bater.load(project.root / "models/detector")
    assert len(detector.description.regression.alarms["channels"].heads) == 4
    evaded_before = found[found["evaded"]]
    scores = detector.description.regression.score_rows(evaded_before)
    assert (scores > detector.calibration.threshold).mean() > 0.1


def test_a_refitted_detector_is_audited_with_the_rows_of_every_round(attacked, tmp_path, monkeypatch):
    project = attacked.copy(tmp_path / "project")
    project.set({"detector.name": "channels", "detector.refit": {"rounds": 2, "steps": 10, "restarts": 1}})
    project.set({"experiments.audits": ["detection"], "audit.budget": 6})
    rounds, real = [], fit.refit_rounds
    monkeypatch.setattr(fit, "refit_rounds", lambda *given: rounds.extend(real(*given)) or rounds)
    for stage in project.stages():
        if stage.name.startswith(("references", "sample", "features", "fit", "audit")):
            call(stage, project.settings, project.root)

    (row,) = pd.read_parquet(project.root / "reports/tables/audits/detection.parquet").to_dict("records")
    # The audit is of the fitted alarm as if it had no witness beside it.
    signals = {name: layers for name, layers in rounds[-1].tables.signals.items() if name != WITNESS}
    tables = replace(rounds[-1].tables, signals=signals)
    alone = bater.load(project.root / "models/detector").description.regression.without_witness()
    rows, targets = FittingRows(tables, project.settings.detector), target_images(tables, "detection")
    names = rows.names(np.arange(len(rows)))
    assert len(set(names)) == len(names) == row["fitting_rows"]
    assert sum(name.startswith(refit.ATTACK) for name in names) == sum(each.fooled for each in rounds)
    assert any(name.endswith("#2") for name in names)
    calibration = tables.calibrate(alone, project.settings.detector.fpr)
    assert row["flagged_before"] == calibration.flagged(alone.score_rows(targets)).sum()

    copies = [1 + list(row["repeated"]).count(name) - list(row["deleted"]).count(name) for name in names]
    poisoned = rows.refit(np.array(copies))
    flagged = poisoned.calibration.flagged(poisoned.regression.score_rows(targets)).sum()
    assert flagged == row["flagged_after"] < row["flagged_before"]


def test_a_users_network_stays_unchanged_even_if_it_never_predicts_a_class(tmp_path):
    own = {"model.name": "net.py:build", "model.weights": "net.safetensors", "model.mode": "unchanged"}
    project = Project.create(tmp_path, TINY | own | {"train.epochs": 1})
    (tmp_path / "net.py").write_text(FACTORY)
    build = runpy.run_path(tmp_path / "net.py")["build"]
    torch.manual_seed(0)
    network = build().eval().requires_grad_(False)
    network[-1].bias[7] = -1e3
    save_model(network, tmp_path / "net.safetensors")
    project.run_in_process()

    images = torch.tensor(clean_images(project)) / 255
    labels = bater.load(tmp_path / "models/detector", network=build()).scan(images).label
    np.testing.assert_array_equal(labels, network(images).argmax(1))
    assert len(set(labels)) > 1
    assert 7 not in labels


def test_a_change_to_the_users_files_reruns_prepare_with_two_classes(tmp_path):
    project = Project.create(tmp_path / "project", FEW_STEPS | {"data.path": str(tmp_path / "images")})
    write_class_folders(tmp_path / "images", ["=cat", "<b>dog"], each=50)
    project.run_in_process()
    assert bater.load(project.root / "models/detector").classes == ["<b>dog", "=cat"]
    assert "<b>dog" not in (project.root / "reports/private.html").read_text()

    assert project.stages_run_by("repro", "prepare") == {"check", "prepare"}
    (tmp_path / "images/.DS_Store").write_text("litter")
    assert project.stages_run_by("repro", "prepare") == set()
    Image.new("RGB", (9, 9)).save(tmp_path / "images/=cat/0.png")
    assert project.stages_run_by("repro", "prepare") == {"prepare"}


def test_a_change_to_what_the_users_network_imports_retrains_and_a_comment_does_not(tmp_path):
    project = Project.create(tmp_path, TINY | {"model.name": "net.py:build", "train.epochs": 1})
    (tmp_path / "net.py").write_text("from layers import build\n")
    (tmp_path / "layers.py").write_text(FACTORY)
    project.run("dvc", "repro", "train")
    project.edit("layers.py", "def build", "# A comment.\ndef build")
    assert project.stages_run_by("repro", "train") == set()
    project.edit("layers.py", "nn.ReLU(True)", "nn.Tanh()")
    assert project.stages_run_by("repro", "train") == {"check", "train"}
    assert project.run("dvc", "status", "--json", "check", "train").strip() == "{}"
    (tmp_path / "layers.py").rename(tmp_path / "blocks.py")
    project.edit("net.py", "layers", "blocks")
    assert project.stages_run_by("repro", "train") == {"check", "train"}
