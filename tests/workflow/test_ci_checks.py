"""The checks in .ci must be able to fail."""

import runpy
import sys

import pytest

from tests.workflow.imports import ROOT
from tests.workflow.project import Project

differences = runpy.run_path(ROOT / ".ci/check_metrics.py")["differences"]


@pytest.mark.parametrize(
    ("made", "agrees"),
    [
        ({"auc": 0.91}, True),
        ({"auc": 0.87}, False),
        ({"auc": None}, False),
        ({}, False),
        ({"auc": 0.9, "n": 1}, False),
    ],
)
def test_metrics_must_be_the_same_keys_within_their_tolerances(made, agrees):
    assert (list(differences({"auc": 0.9}, made, {"auc": 0.02})) == []) == agrees


def test_only_a_figure_that_rests_on_a_handful_of_images_may_go_missing():
    assert list(differences({"auc": 0.9}, {"auc": None}, {"auc": 0.6})) == []
    assert list(differences({"n": 900}, {"n": None}, {"n": 30})) != []


def test_the_lock_check_names_a_changed_command_param_and_source_file(tmp_path):
    (tmp_path / "dvc.yaml").write_text(
        "stages:\n  a: {cmd: touch out, deps: [code.py], params: [seed], outs: [out]}\n"
    )
    (tmp_path / "params.yaml").write_text("seed: 0\n")
    (tmp_path / "code.py").write_text("")
    project, check = Project(tmp_path), (sys.executable, ROOT / ".ci/check_lock.py")
    project.run("sh", "-c", "git init -q && dvc init -q && dvc repro && git add -A && rm -r out .dvc/cache")
    assert "matches" in project.run(*check)

    project.run("sh", "-c", "echo 1 > code.py; echo 'seed: 1' > params.yaml")
    (tmp_path / "dvc.yaml").write_text((tmp_path / "dvc.yaml").read_text().replace("touch", "touch -a"))
    output = project.run(*check, succeeds=False)
    for expected in ("a: changed command", "a: code.py modified", "a: params.yaml {'seed': 'modified'}"):
        assert expected in output
