import os
import shutil
import sys
from pathlib import Path

import pytest
from dvc.repo import Repo

from bater.settings import parse_settings
from bater.workflow import graph, packaged, presets, scaffold
from stages.fingerprint import fingerprint
from tests.project.conftest import git, load, pixels, snapshot, write_folders, write_npz
from tests.workflow.project import Project


def test_a_new_project_is_committed_and_names_no_path_of_the_machine(bater, tmp_path, monkeypatch):
    data = write_npz(tmp_path / "set.npz", pixels(60, (8, 8)))
    printed = bater("init", "deep/my project", "--data", data)
    assert all(words in printed for words in ("cd 'deep/my project'", "dvc repro", "data.size", "custom"))
    monkeypatch.chdir("deep/my project")
    assert load()["data"]["path"] == "images.npz"
    assert Path("images.npz").resolve() == data
    assert git("status", "--porcelain") == []
    for name in git("ls-files"):
        assert not name.endswith((".py", ".npz"))
        assert not any(str(path) in Path(name).read_text() for path in (tmp_path, packaged.root()))
    outputs = [path.replace("*", "x") for path in graph.workflow_paths()]
    assert set(outputs) - set(git("check-ignore", *outputs)) == {"reports/metrics.json"}
    assert all(Path(next(iter(plot.values()))["template"]).is_file() for plot in load("dvc.yaml")["plots"])


def test_the_stages_are_the_packaged_ones(bater):
    bater("init", ".")
    generated = graph.bodies(load("dvc.yaml"))
    for name, body in graph.bodies(graph.packaged_pipeline()).items():
        body["cmd"] = body["cmd"].replace("-m stages.", "-m bater stage ")
        assert name == "fingerprint" or generated[name] == body


@pytest.mark.workflow
def test_dvc_runs_packaged_stages_in_a_fresh_clone_and_sees_each_upgrade(bater, installed, monkeypatch):
    # The real stage would spend seconds on importing PyTorch.
    (installed / "_workflow/stages/check.py").write_text("open('data/checked.json', 'w').write(__name__)")
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    bater("init", "first")
    git("clone", "first", "clone")
    monkeypatch.chdir("clone")
    with Repo() as repo:
        assert [stage.name for stage in repo.reproduce("check")] == ["fingerprint", "check"]
        assert repo.status(["check"]) == {}
        for line, expected in (("# A comment.", ["fingerprint"]), ("NEW = 1", ["fingerprint", "check"])):
            with (installed / "_workflow/stages/check.py").open("a") as file:
                file.write(f"\n{line}\n")
            assert [stage.name for stage in repo.reproduce("check")] == expected
        # Installed anew, with the old environment gone.
        monkeypatch.setenv("PYTHONPATH", str(installed.parent.rename(installed.parent.with_name("new"))))
        assert [stage.name for stage in repo.reproduce("check")] == ["fingerprint"]
        # Another environment, with the old one still there.
        other = shutil.copytree(installed.parent.with_name("new"), installed.parent.with_name("other"))
        with (other / "bater/_workflow/stages/check.py").open("a") as file:
            file.write("NEWER = 1\n")
        monkeypatch.setenv("PYTHONPATH", str(other))
        assert [stage.name for stage in repo.reproduce("check")] == ["fingerprint", "check"]
    assert Path("data/checked.json").read_text() == "__main__"
    assert git("status", "--porcelain") == ["?? dvc.lock"]


def test_an_existing_repository_keeps_its_files_and_its_index(bater):
    git("init")
    Path(".gitignore").write_text("*.log")
    Path("notes.txt").touch()
    git("add", "notes.txt")
    bater("init", ".", "--data", write_folders("my [best] photos").resolve())
    assert load()["data"]["path"] == "my [best] photos"
    assert Path(".gitignore").read_text().startswith("*.log\n")
    assert git("status", "--porcelain") == ["A  notes.txt"]


def test_git_still_sees_the_users_files_in_folders_that_the_workflow_writes_to(bater):
    mine = [
        "data/notes.csv",
        "data/links/sources.txt",
        "data/images/cat.png",
        "features/list.py",
        "models/code.py",
        "models/a.pt",
        "reports/q3.md",
    ]
    for name in mine:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    bater("init", ".")
    assert sorted(git("ls-files", "--others", "--exclude-standard")) == sorted(mine)
    leftovers = [
        "models/.network.checkpoint",
        "models/defences/.a.checkpoint",
        "data/.sparse.0a1b2c3d.partial/new",
        "params.yaml-2.bak",
    ]
    assert git("check-ignore", *leftovers) == leftovers


@pytest.mark.workflow
def test_under_a_path_that_is_not_ascii_the_remedy_is_named_and_works(bater, tmp_path):
    assert "dvc cache dir --local" in bater("init", "été")
    project = Project(Path("été").resolve())
    project.run("dvc", "cache", "dir", "--local", str(tmp_path / "cache"))
    assert "ASCII" not in project.run("dvc", "exp", "run", "--temp", "-S", "seed=1", "fingerprint")


def test_a_run_starts_with_private_folders_for_what_dvc_copies_and_leaves_the_users_own(bater):
    Path("data").mkdir()
    Path("data").chmod(0o755)
    bater("init", ".")
    fingerprint(parse_settings(load()))
    modes = [Path(name).stat().st_mode & 0o777 for name in (".dvc/cache", "models", "data")]
    assert modes == [0o700, 0o700, 0o755]


def test_without_an_identity_it_says_what_to_type(bater, tmp_path):
    (tmp_path / "gitconfig").write_text("")
    printed = bater("init", ".")
    assert all(words in printed for words in ("git config user.email", "git add", "git commit"))
    assert git("rev-list", "--all") == []


@pytest.mark.parametrize(
    "name", ["params.yaml", "dvc.yaml", "dvc.lock", "reports/metrics.json", "data/fingerprints/thumb.png"]
)
def test_nothing_is_overwritten(bater, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("mine")
    before = snapshot()
    assert name.removesuffix("/thumb.png") in bater("init", ".", status=2)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("project", "data", "count", "words"),
    [
        ("p", "p/data", 60, "folder of their own"),
        ("p", "p/data/images", 60, "folder of their own"),
        ("p", "p", 60, "the project itself"),
        ("set/p", "set", 60, "the project itself"),
        ("p", "set", 10, "too few images"),
        ("p", "set", 1, "two classes"),
        ("p", "set", 0, "does not exist"),
    ],
)
def test_unusable_data_is_refused_at_once(bater, project, data, count, words):
    write_folders(data, count)
    before = snapshot()
    assert words in bater("init", project, "--data", data, status=2)
    assert snapshot() == before


@pytest.mark.parametrize("project", [".", "new/project"])
def test_a_late_failure_leaves_nothing(bater, monkeypatch, tmp_path, project):
    def fail(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr(scaffold, "_write_templates", fail)
    Path(".gitignore").write_text("mine")
    before = snapshot()
    data = write_folders(tmp_path / "set", 2)
    assert "disk is full" in bater("init", project, "--preset", presets.BASE, "--data", data, status=2)
    assert snapshot() == before


def test_stage_refuses_an_unknown_name_and_a_folder_that_is_no_project(bater):
    assert "Did you mean 'train'" in bater("stage", "trian", status=2)
    assert "no params.yaml" in bater("stage", "train", status=2)


def test_the_ci_workflow_reruns_and_gates_and_never_replaces_the_users_own(bater):
    assert "Wrote .github/workflows/bater.yml" in bater("init", "project", "--ci")
    workflow = Path("project/.github/workflows/bater.yml")
    commands = [step.get("run", "") for step in load(workflow)["jobs"]["gate"]["steps"]]
    assert commands.index("dvc repro") < commands.index('bater verdict --against "$BASE"')
    assert any("dvc metrics diff" in each for each in commands)
    assert not any("${{" in each for each in commands)  # a branch's name must stay text
    workflow.write_text("mine")
    assert "left alone" in bater("init", "project", "--upgrade", "--ci")
    assert workflow.read_text() == "mine"
