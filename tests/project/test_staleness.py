"""Stale detectors. Real DVC runs the real graph's first stages, with a quick stand-in for each command."""

import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo

from bater.core.errors import InputError
from bater.workflow import graph
from bater.workflow.documents import render
from bater.workflow.staleness import require_fresh_detector
from tests.project.conftest import git
from tests.workflow.project import Project

DETECTOR = Path("models/detector")
KEPT = ("prepare", "train", "attack_extra", "fit", "harmless")


def reproduce(*targets):
    with Repo() as repo:
        repo.reproduce(list(targets))


@pytest.fixture
def project(bater):
    """A project whose stages write params.yaml to each output."""
    bater("init", ".")
    packaged = graph.packaged_pipeline()["stages"]
    stages = {name: packaged[name] for name in KEPT}
    extra, fit = stages["attack_extra"]["do"], stages["fit"]
    for body, deps, out in [
        (stages["prepare"], ["data/links/weights"], "data/images/train.parquet"),
        (stages["train"], ["data/images/train.parquet", "data/links/weights"], "models/network"),
        (extra, ["models/network"], "features/distances/${key}.parquet"),
        (fit, ["models/network", "features/distances"], str(DETECTOR)),
        (stages["harmless"], [str(DETECTOR)], "data/stress/harmless.parquet"),
    ]:
        body.update(deps=deps, outs=[out], cmd=f"mkdir -p {out} && cat params.yaml weights > {out}/file")
    Path("dvc.yaml").write_text(render({"stages": stages}))
    Path("weights").write_text("first")
    Path("data/links").mkdir(parents=True)
    Path("data/links/weights").symlink_to("../../weights")
    made = Project(Path.cwd())
    made.set({"attack.extra": {"a": {"foolbox": "FGSM"}}})
    reproduce("fit")
    git("commit", "-qam", "Run")
    return made


def refusal(folder=DETECTOR):
    with pytest.raises(InputError, match="Run `dvc repro`") as error:
        require_fresh_detector(folder)
    return str(error.value)


def test_an_experiments_detector_is_refused_once_the_parameters_are_back(project, tmp_path):
    project.set({"attack.eps": 0.05})
    reproduce("fit")
    require_fresh_detector(DETECTOR)
    git("checkout", "params.yaml")
    assert "attack.eps" in refusal()
    (tmp_path / "current").symlink_to(DETECTOR.absolute())
    assert "attack.eps" in refusal(tmp_path / "current")
    for copy in (tmp_path / "deployed/models/detector", Path("models/kept")):
        require_fresh_detector(shutil.copytree(DETECTOR, copy))


def test_what_the_detector_does_not_depend_on_may_change_and_all_else_is_named(project):
    project.set({"adaptive.steps": 1, "experiments.passes": [2]})
    (DETECTOR / ".DS_Store").touch()
    require_fresh_detector(DETECTOR)

    for key, value in {"train.lr": 0.5, "attack.extra": {}, "attack.extra.b": {"foolbox": "FGSM"}}.items():
        project.set({key: value})
        assert key in refusal()
        git("checkout", "params.yaml")
    Path("weights").write_text("second")
    assert "data/links/weights" in refusal()
    reproduce("train")  # a run that stops before `fit`
    assert "models/network" in refusal()
    reproduce("fit")
    require_fresh_detector(DETECTOR)
    (DETECTOR / "file").write_text("another")
    assert "change to models/detector" in refusal()


def test_the_locks_record_of_a_removed_attack_does_not_count(project):
    project.set({"attack.extra": {"b": {"foolbox": "FGSM"}}, "seed": 1})
    reproduce("fit")
    assert "attack_extra@a" in project.lock
    require_fresh_detector(DETECTOR)
