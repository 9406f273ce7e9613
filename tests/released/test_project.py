"""A project that `bater init` and `dvc repro` made with format 1. Its files are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from dvc.utils.flatten import flatten
from dvc.utils.serialize import load_yaml

import bater
from tests.detectors.tiny import noise, pictures
from tests.workflow.project import Project

STORED = Path(__file__).parent / "format1/project"
# Under other names, or git and DVC would take them for this repository's own.
FILES = {"pipeline.yaml": "dvc.yaml", "pipeline.lock": "dvc.lock", "gitignore": ".gitignore"}
EXPECTED = json.loads((STORED / "verdicts.json").read_text())


def verdicts_of(folder):
    return bater.load(folder).scan(np.concatenate([pictures(6, seed=7), noise(2, seed=7)]))


@pytest.mark.workflow
def test_it_asks_for_an_upgrade_loses_nothing_and_then_runs_to_a_clean_status(tmp_path):
    project, detector = Project(tmp_path), tmp_path / "models/detector"
    for stored, name in {"params.yaml": "params.yaml", **FILES}.items():
        shutil.copy(STORED / stored, tmp_path / name)
    shutil.copytree(STORED / "detector", detector)
    np.savez(tmp_path / "images.npz", x=pictures(300, seed=1), y=np.arange(300) % 3)
    project.run("sh", "-c", "git init -q && dvc init -q")

    assert "bater init . --upgrade" in project.run("dvc", "repro", succeeds=False)
    project.run("python", "-m", "bater", "init", ".", "--upgrade")
    old, new = (flatten(load_yaml(folder / "params.yaml")) for folder in (STORED, tmp_path))
    assert old.items() <= new.items()
    assert verdicts_of(detector).flagged.tolist() == EXPECTED["flagged"]

    project.run("dvc", "repro")
    assert project.is_up_to_date()
    # Fitted anew, and another CPU rounds otherwise. So only what does not hang on a threshold must agree.
    verdicts = verdicts_of(detector)
    assert verdicts.label[:6].tolist() == EXPECTED["label"][:6]
    assert verdicts.flagged[6:].tolist() == EXPECTED["flagged"][6:]
