from pathlib import Path

import pytest

from bater.project import graph, packaged, presets
from bater.project.documents import render
from bater.project.fingerprints import fingerprints
from tests.project.conftest import load, snapshot


def append(path, text):
    path.write_text(path.read_text() + text)


def take_fingerprints(bater, status=0):
    return bater(*load("dvc.yaml")["stages"]["fingerprint"]["cmd"].split()[3:], status=status)


def test_fingerprints_do_not_depend_on_the_place_or_on_bytecode(request):
    in_checkout = fingerprints()
    cache = request.getfixturevalue("installed") / "data" / "__pycache__"
    cache.mkdir()
    (cache / "store.pyc").touch()
    assert fingerprints() == in_checkout


@pytest.mark.parametrize(
    "file",
    ["stages/train.py", "bater/attacks/standard/run.py", "bater/settings/base.py", "bater/cli/main.py"],
)
def test_a_change_reaches_exactly_the_stages_that_list_the_file(installed, file):
    before, digest = fingerprints(), graph.digest()
    append(
        installed / "_workflow" / file if file.startswith("stages") else installed.parent / file, "# new\n"
    )
    bodies = graph.bodies(packaged.pipeline())
    users = {name for name, body in bodies.items() if any(map(Path(file).is_relative_to, body["deps"]))}
    assert {name for name, value in fingerprints().items() if value != before[name]} == users
    assert graph.digest() == digest


@pytest.mark.parametrize(
    ("key", "entry", "stops"),
    [("deps", "bater/new.py", False), ("deps", "data/x", True), ("params", "x", True), ("outs", "x", True)],
)
def test_only_a_change_of_the_graph_asks_for_an_upgrade(installed, key, entry, stops):
    before, pipeline = graph.digest(), packaged.pipeline()
    pipeline["stages"]["train"][key].append(entry)
    pipeline["stages"]["train"]["desc"] = "In other words."
    (installed / "_workflow/dvc.yaml").write_text(render(pipeline))
    assert (graph.digest() != before) == stops


def test_upgrade_renews_the_graph_and_keeps_what_is_the_users(bater, installed):
    bater("init", ".")
    assert "up to date" in bater("init", ".", "--upgrade")
    Path("params.yaml").write_text("seed: 77  # lucky\n")
    own = load("dvc.yaml")
    own["stages"]["mine"] = {"cmd": "echo hello"}
    Path("dvc.yaml").write_text(render(own))
    take_fingerprints(bater)

    pipeline = packaged.pipeline()
    pipeline["stages"]["extra"] = {"cmd": "python -m stages.extra", "outs": ["extras/file"]}
    (installed / "_workflow/dvc.yaml").write_text(render(pipeline))
    assert "--upgrade" in take_fingerprints(bater, status=2)
    assert "detector.fpr: (not set) -> " in bater("init", ".", "--upgrade")
    take_fingerprints(bater)
    assert Path("data/fingerprints/extra").is_file()
    assert load("dvc.yaml")["stages"]["mine"] == {"cmd": "echo hello"}
    assert load("dvc.yaml.bak") == own
    assert load() == {**presets.values(presets.BASE), "seed": 77}
    assert "# lucky" in Path("params.yaml").read_text()
    assert "/extras" in Path(".gitignore").read_text().split()


def test_upgrade_leaves_other_folders_alone(bater):
    assert "not a project" in bater("init", ".", "--upgrade", status=2)
    Path("dvc.yaml").write_text("stages: {}\n")
    before = snapshot()
    assert "not written by" in bater("init", ".", "--upgrade", status=2)
    assert "takes no --data" in bater("init", ".", "--upgrade", "--data", "x", status=2)
    assert snapshot() == before
