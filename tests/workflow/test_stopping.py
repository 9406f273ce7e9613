"""How a stage or a command ends on Ctrl-C or a full disk, and dry runs, which run none."""

import errno
import signal
import subprocess
import sys

import pytest

from bater.cli import init, preset, stage
from bater.cli.main import main
from stages.runner import run
from tests.workflow.project import ROOT, Project

CTRL_C = "import signal, stages; signal.signal(signal.SIGINT, signal.default_int_handler)\n"


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("signal.raise_signal(signal.SIGINT)", id="while importing"),
        pytest.param(
            "from stages.runner import run; run(lambda settings: signal.raise_signal(signal.SIGINT))",
            id="while working",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_ctrl_c_in_a_stage_prints_one_line(script):
    done = subprocess.run([sys.executable, "-c", CTRL_C + script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "Interrupted. `dvc repro` goes on from here.\n")


@pytest.mark.parametrize("command", [stage, init, preset])
def test_ctrl_c_in_a_command_prints_one_line(command, monkeypatch, capsys):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "run", interrupted)
    assert main([command.__name__.rpartition(".")[2], "mnist"]) == 130
    assert capsys.readouterr().err == "Interrupted.\n"


def test_a_full_disk_stops_a_stage_with_its_cause(tmp_path, monkeypatch):
    def full(settings):
        raise OSError(errno.ENOSPC, "No space left on device", "models/network")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["stage"])
    (tmp_path / "params.yaml").write_text("seed: 0")
    with pytest.raises(SystemExit, match=r"No space left.*models/network"):
        run(full)


@pytest.mark.workflow
@pytest.mark.parametrize("kind", ["checkout", "init"])
def test_a_dry_run_lists_every_stage_of_a_fresh_clone(kind, tmp_path):
    if kind == "checkout":
        Project.create(tmp_path / "first")
    else:
        Project(tmp_path).run("bater", "init", "first")
    Project(tmp_path).run("git", "clone", "--quiet", "first", "clone")
    clone = Project(tmp_path / "clone")
    listed = clone.stages_run_by("exp", "run", "--dry", "--force", "-S", "attack.eps=0.1")
    assert listed | {"fingerprint"} == {each.name for each in clone.stages()}
    assert not (clone.root / "data").exists()
