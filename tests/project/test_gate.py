"""What real DVC makes of the real graph. Only `fingerprint` runs: the other stages' outputs are stand-ins."""

import json
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from dvc.repo import Repo

from bater.core.storage import versioned, write_json, write_text
from bater.runtime.rates import rate
from bater.workflow import links, packaged, paths, presets, provenance, scaffold
from bater.workflow.documents import overlay
from tests.project.conftest import git, load
from tests.report.test_verdict import adaptive, corruptions, passing
from tests.workflow.project import Project, call

pytestmark = pytest.mark.workflow

GATE = ("verdict", "--require", "noise=good")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A served project with a linked subfolder of photos, and a factory that read a file of weights."""
    root = tmp_path_factory.mktemp("finished")
    changes = {"data": {"path": "photos"}, "served": {"labels": "a.csv"}, "adaptive": {"attacks": ["joint"]}}
    values = overlay(presets.values("photos"), changes)
    values["attack"]["extra"] = {}
    values["detector"].update(evaluation_only=[], traces=[])
    scaffold.create(root, values, [])
    project = Project(root)
    with chdir(root), Repo() as repo:
        for name in ("a.csv", "b.csv", "best.pt", "photos/1.png", "more/2.png", "more/3.png"):
            write_text(Path(name), name)
        Path("photos/more").symlink_to("../more")
        call(repo.stage.get_target("fingerprint"), project.settings, root)
        links.link_factory_files([Path("best.pt")])
        write_text(paths.DETECTOR / "detector.json", "{}")
        clean = {**rate("fpr", 50, 1000), "fpr_target": 0.05}
        metrics = passing(
            adaptive=adaptive(90), harmless=corruptions(blur=95), clean=clean, model={"accuracy": 0.9}
        )
        write_json(paths.METRICS, versioned(metrics))
        for path in (paths.DETECTOR / "network.safetensors", paths.images("train"), paths.images("clean")):
            write_text(path, path.name)
        provenance.write_provenance()
        for path in (Path(out.def_path) for out in repo.index.outs):
            if not path.exists():
                write_text(path, f"the content of {path}")
        repo.commit(force=True, allow_missing=True)
    project.commit()
    return project


@pytest.fixture
def project(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir((copy := finished.copy(tmp_path / "project")).root)
    return copy


def test_the_gate_passes_current_results_whatever_the_report_and_changes_no_tracked_file(project, bater):
    Path("reports/report.html").unlink()
    with chdir(".."):
        bater(*GATE, "--metrics", "project/reports/metrics.json")
    assert git("status", "--porcelain") == []
    assert set(json.loads(paths.PROVENANCE.read_text())) == {"format_version", "sha256", "versions"}


def test_the_gate_refuses_metrics_that_nothing_ties_to_the_detector(project, bater, tmp_path):
    assert "lies in no project" in bater(*GATE, "--metrics", shutil.copy(paths.METRICS, tmp_path), status=2)
    git("clone", ".", str(tmp_path / "clone"))
    with chdir(tmp_path / "clone"):
        assert "nothing ties" in bater(*GATE, status=2)
    paths.METRICS.write_text(paths.METRICS.read_text().replace("0.9", "0.99"))
    assert "The metrics changed" in bater(*GATE, status=2)
    git("checkout", "reports")
    write_text(paths.DETECTOR / "detector.json", "another")
    assert "The detector changed" in bater(*GATE, status=2)
    shutil.rmtree(paths.DETECTOR)
    assert "nothing ties" in bater(*GATE, status=2)


def test_replaced_weights_that_the_factory_loads_rerun_the_work(project, bater):
    Path("best.pt").write_text("retrained")
    assert "DVC would rerun" in bater(*GATE, status=2)
    with Repo() as repo:
        assert {"check", "prepare", "train"} <= repo.status(["check", "prepare", "train"]).keys()


def test_a_photo_that_is_removed_from_a_linked_subfolder_reruns_the_work(project, bater):
    Path("more/3.png").unlink()
    assert "DVC would rerun prepare." in bater(*GATE, status=2)


def test_a_run_that_stopped_after_check_passes_no_gate(project, bater):
    project.set({"attack.cw.steps": 1})
    with Repo() as repo:
        repo.commit("check", force=True)
    assert "DVC would rerun attack@cw." in bater(*GATE, status=2)


def test_after_a_checkout_the_labels_of_that_branch_are_watched(project, bater):
    git("checkout", "-qb", "other")
    Path("b.csv").write_text("a.csv")  # the same labels, so that only the link differs
    project.set({"served.labels": "b.csv"})
    with Repo() as repo:
        repo.reproduce("fingerprint")
        repo.commit(force=True)
    git("commit", "-qam", "Other labels")
    git("checkout", "-q", "-")
    Path("a.csv").write_text("corrected")
    Path("b.csv").write_text("a.csv")
    assert "DVC would rerun prepare." in bater(*GATE, status=2)


def test_no_attacked_image_is_pushed(project, tmp_path):
    with Repo() as repo:
        with repo.config.edit() as config:
            config["core"]["remote"], config["remote"]["team"] = "team", {"url": str(tmp_path / "remote")}
        repo.push(run_cache=True)
    pushed = {file.read_text() for file in (tmp_path / "remote/files").rglob("*") if file.is_file()}
    attacked = ["images/fgsm", "images/pgd", "images/cw", "stress/joint", "survivors"]
    local = [
        *(f"data/{name}.parquet" for name in attacked),
        "data/sparse",
        "reports/private",
        "reports/private.html",
    ]
    assert pushed.isdisjoint(Path(path).read_text() for path in local)
    assert {Path(path).read_text() for path in ("models/network", "reports/report.html")} <= pushed


def test_every_stage_that_attacks_keeps_its_images_local():
    for name, stage in load(packaged.root() / "dvc.yaml")["stages"].items():
        if name.startswith(("attack", "adaptive", "outside", "transfer", "survivors")):
            (out,) = stage.get("do", stage)["outs"]
            assert list(out.values()) == [{"push": False}], name


def test_against_compares_with_the_metrics_of_a_commit(project, bater):
    current = json.loads(paths.METRICS.read_text())
    for evading in (10, 85):
        write_json(paths.METRICS, current | {"adaptive": adaptive(evading), "model": {"accuracy": None}})
        project.commit()
    git("checkout", "HEAD~2", "--", paths.METRICS.as_posix())
    bater("verdict", "--against", "HEAD")
    assert "adaptive.evasion went from" in bater("verdict", "--against", "HEAD~1", status=1)
    assert "fetch that revision" in bater("verdict", "--against", "no-such-branch", status=2)
