import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bater.settings import parse_settings
from bater.workflow import graph, presets
from bater.workflow.documents import flatten, render
from tests.project.conftest import load, snapshot

FORMAT_1 = Path(__file__).parents[1] / "released/format1/project"


def take_fingerprints(installed, status=0):
    command = [sys.executable, *load("dvc.yaml")["stages"]["fingerprint"]["cmd"].split()[1:]]
    environment = {**os.environ, "PYTHONPATH": str(installed.parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("key", "entry", "stops"),
    [("desc", "More.", False), ("deps", "data/x", True), ("params", "x", True), ("outs", "x", True)],
)
def test_only_a_change_of_the_graph_asks_for_an_upgrade(installed, key, entry, stops):
    before, pipeline = graph.version(), graph.packaged_pipeline()
    pipeline["stages"]["train"][key] += entry if key == "desc" else [entry]
    (installed / "_workflow/dvc.yaml").write_text(render(pipeline))
    assert (graph.version() != before) == stops


@pytest.mark.workflow
def test_upgrade_renews_the_graph_and_keeps_what_is_the_users(bater, installed):
    bater("init", ".")
    assert "up to date" in bater("init", ".", "--upgrade")
    Path("params.yaml").write_text("seed: 77  # lucky\n")
    own = load("dvc.yaml")
    own["stages"]["mine"] = {"cmd": "echo hello"}
    own["plots"].append("mine.csv")
    (template := Path(".dvc/plots/series.vl.json")).write_text("edited")
    own["vars"] = [{"greeting": "hello"}]
    Path("dvc.yaml").write_text(render(own))
    take_fingerprints(installed)

    pipeline = graph.packaged_pipeline()
    pipeline["stages"]["extra"] = {"cmd": "python -m stages.extra", "outs": ["extras/file"]}
    (installed / "_workflow/dvc.yaml").write_text(render(pipeline))
    assert "--upgrade" in take_fingerprints(installed, status=2)
    assert "detector.fpr: (not set) -> " in bater("init", ".", "--upgrade")
    take_fingerprints(installed)
    assert Path("data/fingerprints/extra").is_file()
    assert load("dvc.yaml")["stages"]["mine"] == {"cmd": "echo hello"}
    assert (load("dvc.yaml")["plots"], load("dvc.yaml")["vars"]) == (own["plots"], own["vars"])
    assert template.with_name("series.vl.json.bak").read_text() == "edited"
    assert load("dvc.yaml.bak") == own
    assert flatten(load()).keys() == flatten(presets.values(presets.BASE)).keys()
    assert parse_settings(load()) == parse_settings({"seed": 77})
    assert "# lucky" in Path("params.yaml").read_text()
    assert "/extras/file" in Path(".gitignore").read_text().split()


def test_upgrade_writes_in_what_a_missing_key_meant_to_an_earlier_release(bater):
    shutil.copy(FORMAT_1 / "pipeline.yaml", "dvc.yaml")
    old = load(FORMAT_1 / "params.yaml")
    old["attack"]["eps"] = 0.1
    old["train"]["channel"] |= {"kind": "mixture", "parts": [{}, {"kind": "one_step", "norm": "l2"}]}
    old["defences"]["compare"] = {"pgd": {"train": {"channel": {"kind": "many_step"}}}}
    del old["detector"]["rules"]
    Path("params.yaml").write_text(render(old))

    assert "train.deviations: (not set) -> gradient" in bater("init", ".", "--upgrade")
    now = parse_settings(load())
    assert (now.train.deviations, now.detector.rules, now.detector.corruptions) == ("gradient", "one", [])
    assert now.train.channel.parts[1].eps == now.defences.compare["pgd"].train.channel.eps == 0.3
    assert {key for key, value in flatten(old).items() if flatten(load())[key] != value} == {
        "train.channel.parts"
    }
    assert "up to date" in bater("init", ".", "--upgrade")


def test_upgrade_leaves_other_folders_alone(bater):
    assert "not a project" in bater("init", ".", "--upgrade", status=2)
    Path("dvc.yaml").write_text("stages: {}\n")
    before = snapshot()
    assert "not written by" in bater("init", ".", "--upgrade", status=2)
    assert "takes no --data" in bater("init", ".", "--upgrade", "--data", "x", status=2)
    assert snapshot() == before
