"""Detectors and projects that commit 35124ff saved, with its verdicts. The files are never rewritten.

Every network in them was trained on `images.py`, the second networks too.
"""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from dvc.repo import Repo
from dvc.utils.flatten import flatten
from dvc.utils.serialize import load_yaml

import bater
from bater.cli.main import main
from tests.hub import mock_hub
from tests.released.images import bars, files_to_scan, png, tints
from tests.workflow.project import Project

STORED = Path(__file__).parent / "35124ff"
IMAGES = {"invariant_fast": bars, "margin": bars, "smoothed": bars, "photo": tints, "photo_fast": tints}
EXPECTED = {name: json.loads((STORED / f"{name}.json").read_text()) for name in IMAGES}
# One that trains a network, one for a fine-tuned timm model, and one for a user's own code and weights.
PROJECTS = {"trained": "invariant_fast", "served": "photo", "own": "photo_fast"}
# Under other names, or git and DVC would take them for this repository's own.
RENAMED = {"pipeline.yaml": "dvc.yaml", "pipeline.lock": "dvc.lock", "gitignore": ".gitignore"}


def load(name, folder):
    network = runpy.run_path(STORED / "network.py")["build"]() if name == "photo_fast" else None
    detector = bater.load(folder, network, "cpu")
    if name == "smoothed":
        detector.generator = torch.Generator().manual_seed(0)
    return detector


def network_option(name):
    return [f"--network={STORED / 'network.py'}:build"] if name == "photo_fast" else []


def assert_frozen(name, verdicts):
    expected = EXPECTED[name]
    assert 0 < sum(expected["flagged"]) < len(expected["flagged"])
    for field in ("label", "flagged"):
        assert list(verdicts[field]) == expected[field]
    np.testing.assert_allclose(verdicts["confidence"], expected["confidence"], atol=1e-3)
    np.testing.assert_allclose(verdicts["score"], expected["score"], rtol=1e-3, atol=1e-2)
    # Another CPU's rounding may move a score past one calibration score.
    np.testing.assert_allclose(verdicts["p_value"], expected["p_value"], atol=1.1 * min(expected["p_value"]))


@pytest.mark.parametrize("name", IMAGES)
def test_a_detector_gives_its_frozen_verdicts_also_once_saved_again(name, tmp_path):
    load(name, STORED / name).save(tmp_path / "again")
    for version, folder in enumerate([STORED / name, tmp_path / "again"], 1):
        assert json.loads((folder / "detector.json").read_text())["format_version"] == version
        detector = load(name, folder)
        verdicts = detector.scan(detector.read(files_to_scan(IMAGES[name])))
        assert_frozen(name, vars(verdicts))
        assert verdicts.class_name.tolist() == EXPECTED[name]["class_name"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in IMAGES if EXPECTED[name]["exported"]])
def test_one_that_could_be_exported_still_can_and_the_file_gives_them_too(name, tmp_path):
    onnxruntime, out = pytest.importorskip("onnxruntime"), tmp_path / "detector.onnx"
    assert main(["export", f"--detector={STORED / name}", f"--out={out}", *network_option(name)]) == 0
    images = load(name, STORED / name).read(files_to_scan(IMAGES[name]))
    fields = ["label", "confidence", "score", "p_value", "flagged"]
    outputs = onnxruntime.InferenceSession(out).run(fields, {"images": images})
    assert_frozen(name, dict(zip(fields, outputs, strict=True)))


def test_an_attack_on_the_photo_detectors_layer_sees_the_network_that_its_textures_come_from():
    detector, images = load("photo", STORED / "photo"), torch.rand(2, 3, 32, 32)
    model = detector.classifier
    expected = model.run([model.original], images, detector.description.layers).outputs
    torch.testing.assert_close(detector.observe(images)[1], expected)


def restore(project, folder):
    """Lay out a frozen project in the working folder, with its detector."""
    for file in (STORED / "projects" / project).iterdir():
        shutil.copy(file, RENAMED.get(file.name, file.name))
    shutil.copytree(STORED / PROJECTS[project], "models/detector")
    Project(folder).run("git", "init", "-q")
    Repo.init().close()


@pytest.mark.parametrize("project", PROJECTS)
def test_a_project_upgrades_keeps_its_values_and_scans_as_it_did(project, tmp_path, monkeypatch):
    name, stored = PROJECTS[project], STORED / "projects" / project
    monkeypatch.chdir(tmp_path)
    restore(project, tmp_path)
    files = [f"{number:02}.png" for number in range(len(EXPECTED[name]["label"]))]
    for file, content in zip(files, files_to_scan(IMAGES[name]), strict=True):
        Path(file).write_bytes(content)

    assert main(["init", ".", "--upgrade"]) == 0
    assert flatten(load_yaml(stored / "params.yaml")).items() <= flatten(load_yaml("params.yaml")).items()
    assert "fit" in {stage.name for stage in Project(tmp_path).stages()}
    assert Project(tmp_path).settings.detector.name == name
    assert main(["scan", *files, "--out=verdicts.csv", *network_option(name)]) == 1
    assert_frozen(name, pd.read_csv("verdicts.csv"))


def write_inputs(name):
    """Write images like those that the project was made on, and a served model's own files."""
    if IMAGES[name] is bars:
        np.savez("images.npz", x=np.stack(bars(450, seed=1)), y=np.arange(450) % 3)
        return
    for number, image in enumerate(tints(180, seed=1)):
        Path(f"images/{number % 3}").mkdir(parents=True, exist_ok=True)
        Path(f"images/{number % 3}/{number}.png").write_bytes(png(image))
    shutil.copy(STORED / name / "network.safetensors", "weights.safetensors")
    shutil.copy(STORED / "network.py", "network.py")


@pytest.mark.workflow
@pytest.mark.parametrize("project", PROJECTS)
def test_an_upgraded_project_runs_again_to_a_detector_like_its_old_one(project, tmp_path, monkeypatch):
    name, folder = PROJECTS[project], tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    restore(project, folder)
    write_inputs(name)
    assert main(["init", ".", "--upgrade"]) == 0
    if project == "served":  # the changelog's step for weights whose preprocessing was once guessed
        stated = {"served.interpolation": "bicubic", "model.mean": [0.5] * 3, "model.std": [0.5] * 3}
        Project(folder).set(stated)
    with mock_hub(tmp_path / "cache") as hub:
        hub.publish_timm("test_efficientnet.r160_in1k")  # the second network, with random weights
        Project(folder).run_in_process()

    assert json.loads(Path("models/detector/detector.json").read_text())["format_version"] == 2
    assert Path("reports/metrics.json").is_file()
    detector = load(name, "models/detector")
    verdicts = detector.scan(detector.read(files_to_scan(IMAGES[name])))
    # It was fitted anew, so only what does not hang on the threshold must agree.
    assert verdicts.label[:6].tolist() == EXPECTED[name]["label"][:6]
    assert verdicts.flagged[6:].tolist() == EXPECTED[name]["flagged"][6:]
