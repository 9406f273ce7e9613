"""What users stored with format 1, and the keys that their programs read. The files are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from dvc.utils.flatten import flatten
from dvc.utils.serialize import load_yaml

import bater
from bater.cli.main import main
from bater.settings import parse_settings
from tests.detectors.tiny import noise, pictures
from tests.workflow.project import Project

STORED = Path(__file__).parent / "format1"
PARAMS = ["params.yaml", "params-combined.yaml"]
IMAGES = np.concatenate([pictures(6, seed=7), noise(2, seed=7)])
VERDICTS = {name: f"{name}.json" for name in ("bater", "channels", "combined")}
VERDICTS["project/detector"] = "project/verdicts.json"


def assert_frozen(name, verdicts):
    expected = json.loads((STORED / VERDICTS[name]).read_text())
    assert verdicts["label"].tolist() == expected["label"]
    assert verdicts["flagged"].tolist() == expected["flagged"]
    np.testing.assert_allclose(verdicts["score"], expected["score"], rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("name", VERDICTS)
def test_a_stored_detector_gives_the_verdicts_that_it_gave_also_once_saved_again(name, tmp_path):
    bater.load(STORED / name).save(tmp_path / "again")
    for version, folder in enumerate([STORED / name, tmp_path / "again"], 1):
        assert json.loads((folder / "detector.json").read_text())["format_version"] == version
        assert_frozen(name, vars(bater.load(folder).scan(IMAGES)))


@pytest.mark.slow
@pytest.mark.parametrize("name", VERDICTS)
def test_its_export_gives_them_too(name, tmp_path):
    onnxruntime, out = pytest.importorskip("onnxruntime"), tmp_path / "detector.onnx"
    assert main(["export", f"--detector={STORED / name}", f"--out={out}"]) == 0
    fields = ["label", "flagged", "score"]
    outputs = onnxruntime.InferenceSession(out).run(fields, {"images": IMAGES})
    assert_frozen(name, dict(zip(fields, outputs, strict=True)))


@pytest.mark.parametrize("file", PARAMS)
def test_stored_parameters_keep_their_values(file):
    stored = load_yaml(STORED / file)
    parsed = flatten(parse_settings(stored).model_dump())
    assert {key: parsed[key] for key in flatten(stored)} == flatten(stored)


@pytest.mark.parametrize("file", PARAMS)
@pytest.mark.parametrize("checkout", [True, False])
def test_after_an_upgrade_dvc_builds_the_graph_on_stored_parameters_with_their_values(
    checkout, file, tmp_path
):
    if checkout:
        Project.create(tmp_path)
    else:
        assert main(["init", str(tmp_path)]) == 0
    shutil.copy(STORED / file, tmp_path / "params.yaml")
    assert main(["init", str(tmp_path), "--upgrade"]) == 0
    assert flatten(load_yaml(STORED / file)).items() <= flatten(load_yaml(tmp_path / "params.yaml")).items()
    assert "adaptive@selective" in {stage.name for stage in Project(tmp_path).stages()}


def test_no_metric_has_gone():
    current = flatten(json.loads((Path(__file__).parents[2] / "reports/metrics.json").read_text()))
    assert set(json.loads((STORED / "metric_keys.json").read_text())) <= set(current)
