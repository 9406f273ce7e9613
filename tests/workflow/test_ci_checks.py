"""The checks in .ci must be able to fail."""

import json
import re
import runpy
import subprocess
import sys

import pytest
from dvc.utils.flatten import flatten
from scipy.stats import binomtest

from bater.workflow import presets
from bater.workflow.documents import read_plain
from tests.workflow.project import ROOT, Project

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


def committed_metrics():
    return flatten(
        json.loads(subprocess.check_output(["git", "show", "HEAD:reports/metrics.json"], cwd=ROOT))
    )


@pytest.mark.parametrize(
    ("key", "fault"),
    [
        ("detect.cw.auc", lambda auc: 1 - auc),
        ("detect.pgd.auc", lambda auc: auc - 0.01),
        ("detect.sparse_l1.auc", lambda auc: auc - 0.06),
        ("detect.pgd.linf_max", lambda change: change - 1 / 255),
        ("adaptive.eps", lambda eps: eps / 2),
        ("adaptive.evasion", lambda share: share / 2),
        ("adaptive.evasion", lambda share: share + 0.15),
        ("adaptive.chosen_class.evasion", lambda share: share + 0.15),
        ("adaptive.from_source.evasion", lambda share: share + 0.15),
        ("adaptive.selective.robust_accuracy", lambda share: share + 0.3),
        ("bater.detect.pgd.auc", lambda auc: auc - 0.02),
        ("effort.steps", lambda steps: steps - 1),
        ("clean.fpr", lambda share: share * 1.6),
        ("clean.fpr", lambda share: share * 0.4),
        ("clean.n_calibration", lambda count: count - 1),
        ("harmless.blur.fpr", lambda share: share + 0.07),
    ],
)
def test_the_committed_tolerances_let_no_such_fault_pass(key, fault):
    committed = committed_metrics()
    tolerances = json.loads((ROOT / ".ci/tolerances.json").read_text())
    (found,) = differences(committed, committed | {key: fault(committed[key])}, tolerances)
    assert found.startswith(f"{key} is {fault(committed[key])}")


@pytest.mark.workflow
def test_the_lock_check_names_a_changed_command_param_and_code_and_passes_a_comment(tmp_path):
    project, check = Project.create(tmp_path), (sys.executable, ROOT / ".ci/check_lock.py")
    pipeline, code = tmp_path / "dvc.yaml", tmp_path / "bater/data/prepare.py"
    pipeline.write_text(pipeline.read_text().partition("  train:")[0])
    project.run("sh", "-c", "dvc repro && git add -A && rm -r data .dvc/cache")
    code.write_text(code.read_text() + "# A comment.\n")
    assert "matches" in project.run(*check)
    code.write_text(code.read_text() + "CHANGED = 1\n")
    project.set({"seed": 1})
    pipeline.write_text(pipeline.read_text().replace("stages.check", "stages.check -h"))
    output = project.run(*check, succeeds=False)
    for expected in ("check: changed command", "fingerprints/prepare modified", "{'seed': 'modified'}"):
        assert expected in output


def test_the_committed_parameters_are_the_default_presets_and_the_lock_is_short():
    committed = subprocess.check_output(["git", "show", "HEAD:params.yaml"], cwd=ROOT, text=True)
    assert read_plain(committed) == presets.values(presets.BASE)
    assert subprocess.check_output(["git", "show", "HEAD:dvc.lock"], cwd=ROOT).count(b"\n") <= 2000


@pytest.mark.parametrize(("evaded", "agrees"), [(2, False), (14, True), (36, True), (170, False)])
def test_another_witness_passes_and_a_much_weaker_attacker_or_a_useless_witness_does_not(evaded, agrees):
    committed, tolerances = committed_metrics(), json.loads((ROOT / ".ci/tolerances.json").read_text())
    interval = binomtest(evaded, 200).proportion_ci()
    made = committed | {key: 0.0 for key in committed if re.fullmatch(r"adaptive\.\w+\.evasion", key)}
    made |= {
        "adaptive.evasion": evaded / 200,
        "adaptive.evasion_low": interval.low,
        "adaptive.evasion_high": interval.high,
        "adaptive.gradient_agreement": 0.5,
        "adaptive.multi_targeted.n": 200 - evaded,
    }
    assert (not list(differences(committed, made, tolerances))) == agrees
