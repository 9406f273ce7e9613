"""Exported files under ONNX Runtime, against the library."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import torch

import bater
from bater.cli.main import main
from bater.core.errors import InputError
from bater.settings import Preprocessing
from bater.signals.margin import Margin
from bater.signals.signal import Feature
from tests.core.test_private import added, git
from tests.detectors import tiny
from tests.detectors.any_recipe import MIXED, detector_of

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

from bater.detectors.export import write  # noqa: E402
from bater.detectors.export.write import export_detector, metadata  # noqa: E402
from bater.runtime.exported import is_export  # noqa: E402

OUTPUTS = ["label", "confidence", "score", "p_value", "flagged", "reason", "probabilities"]
WITHOUT_TORCH = """
import sys, numpy as np, onnxruntime
session, images = onnxruntime.InferenceSession("a.onnx"), np.load("images.npy")
for size in (1, 7, 64):
    runs = [session.run(None, {"images": images[at : at + size]}) for at in range(0, len(images), size)]
    np.savez(str(size), *map(np.concatenate, zip(*runs)))
assert "torch" not in sys.modules
"""


def run(path, images):
    return onnxruntime.InferenceSession(path).run(OUTPUTS, {"images": images})


def assert_same(outputs, verdicts):
    label, confidence, score, p_value, flagged, reason, probabilities, *_ = outputs
    np.testing.assert_allclose(probabilities, verdicts.probabilities, atol=1e-3)
    assert (reason >= 0).tolist() == verdicts.flagged.tolist()
    assert label.tolist() == verdicts.label.tolist()
    assert flagged.tolist() == verdicts.flagged.tolist()
    np.testing.assert_allclose(confidence, verdicts.confidence, atol=1e-5)
    np.testing.assert_allclose(score, verdicts.score, atol=5e-3, rtol=1e-3)
    np.testing.assert_allclose(p_value, verdicts.p_value, atol=0.02)


@pytest.fixture
def singly(monkeypatch):
    """Trace for one image only, as for photos, which halves a test's time."""
    monkeypatch.setattr(write, "_MOST_GROUPED_PIXELS", 0)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A git repository in which `bater export` wrote a.onnx, and the detector that it came from."""
    git(folder := tmp_path_factory.mktemp("exported"), "init")
    detector = detector_of("invariant_fast")
    detector.save(folder / "models/detector")
    with chdir(folder), redirect_stdout(io.StringIO()) as said:
        assert main(["export", "--out", "a.onnx"]) == 0
    assert "gives the library's verdicts" in said.getvalue()
    assert sorted(path.name for path in folder.iterdir()) == [".git", "a.onnx", "models"]
    return folder, detector


@pytest.mark.slow
def test_the_file_is_private_and_git_ignores_it(exported):
    folder, _ = exported
    (folder / "notes.txt").touch()
    assert (folder / "a.onnx").stat().st_mode & 0o777 == 0o600
    assert added(folder) & {"a.onnx", "notes.txt"} == {"notes.txt"}


@pytest.mark.slow
def test_only_an_export_is_taken_for_one(exported, tmp_path):
    assert is_export(exported[0] / "a.onnx")
    for content in (b"", b"not a model", onnx.ModelProto(producer_name="pytorch").SerializeToString()):
        (tmp_path / "a.onnx").write_bytes(content)
        assert not is_export(tmp_path / "a.onnx")


def run_loops_at_least_once(graph):
    """Make each loop take a turn even if it has none to take, and return how many loops there are."""
    inner = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
    loops = [(place, node) for place, node in enumerate(graph.node) if node.op_type == "Loop"]
    for place, loop in reversed(loops):
        trips, one, loop.input[0] = loop.input[0], f"{loop.output[0]}/one", f"{loop.output[0]}/trips"
        graph.node.insert(place, onnx.helper.make_node("Max", [trips, one], [loop.input[0]]))
        graph.node.insert(place, onnx.helper.make_node("Constant", [], [one], value_int=1))
    return len(loops) + sum(map(run_loops_at_least_once, inner))


@pytest.mark.slow
def test_no_loop_runs_zero_times_at_any_batch_size(exported):
    folder, detector = exported
    model, images = onnx.load(folder / "a.onnx"), np.concatenate([MIXED, MIXED])
    assert run_loops_at_least_once(model.graph) == 2
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for count in (16, 1, 32, 17, 0):
        assert_same(session.run(OUTPUTS, {"images": images[:count]}), detector.scan(images[:count]))


@pytest.mark.slow
def test_the_command_writes_one_file_that_gives_the_verdicts_without_torch(exported, monkeypatch):
    (folder, detector), images = exported, np.concatenate([MIXED, MIXED[::-1]])
    monkeypatch.chdir(folder)

    np.save("images.npy", images)
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], check=True)
    verdicts = detector.scan(images)
    assert 0 < verdicts.flagged.sum() < len(images)
    for size in (1, 7, 64):
        assert_same(np.load(f"{size}.npz").values(), verdicts)

    onnx.checker.check_model("a.onnx", full_check=True)
    session = onnxruntime.InferenceSession("a.onnx")
    ((name, kind, shape),) = [(each.name, each.type, each.shape) for each in session.get_inputs()]
    assert (name, kind, shape) == ("images", "tensor(uint8)", ["N", *tiny.SHAPE])
    assert [(each.name, each.shape) for each in session.get_outputs()] == [
        *((name, ["N", *[len(detector.classes)] * (name == "probabilities")]) for name in OUTPUTS),
        ("alarm_scores", ["N", 1]),
    ]
    assert [len(each) for each in run("a.onnx", images[:0])] == [0] * 7
    stored = session.get_modelmeta().custom_metadata_map
    assert json.loads(stored["classes"]) == tiny.CLASSES
    assert json.loads(stored["preprocessing"])["crop"] == [16, 16]
    assert str(Path(bater.__file__).parent).encode() not in Path("a.onnx").read_bytes()


@pytest.mark.slow
@pytest.mark.usefixtures("singly")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bater", {"pca": 2, "blocks": 4, "features": {"reduce": "pooled"}}),
        ("bater", {"blocks": 0, "mode": "twin", "features": {"reduce": "mean"}}),
        ("combined", {"features": {"distance": "kl"}}),
        ("channels", {}),
        ("invariant", {}),
        ("kd", {}),
        ("photo", {"mode": "unchanged"}),
        ("photo_fast", {"mode": "unchanged", "custom": True}),
    ],
)
def test_each_recipe_and_option_gives_the_librarys_verdicts(name, options, tmp_path):
    detector = detector_of(name, **options)
    export_detector(detector, tmp_path / "a.onnx")
    assert_same(run(tmp_path / "a.onnx", MIXED), detector.scan(MIXED))


@pytest.mark.slow
def test_a_custom_network_comes_from_the_command_line(custom_detector_folder, tmp_path, capsys):
    shutil.copy(tiny.__file__, own := tmp_path / "own.py")
    arguments = ["export", "--detector", str(custom_detector_folder), "--out", str(tmp_path / "a.onnx")]
    assert main(arguments) == 2
    assert "--network FILE.py:FUNCTION" in capsys.readouterr().err
    assert main([*arguments, "--network", f"{own}:Own"]) == 0
    assert_same(run(tmp_path / "a.onnx", MIXED), bater.load(custom_detector_folder, tiny.Own()).scan(MIXED))


@pytest.mark.slow
@pytest.mark.usefixtures("singly")
def test_a_score_that_is_nan_is_flagged(tmp_path):
    def nan_if_bright(_network, inputs, logits):
        return logits + 0 * (0.45 - inputs[0].mean((1, 2, 3)))[:, None].sqrt()

    detector = detector_of("margin")
    detector.classifier.passes[1].register_forward_hook(nan_if_bright)
    export_detector(detector, tmp_path / "a.onnx")
    *_, score, p_value, flagged, _, _ = run(tmp_path / "a.onnx", MIXED)
    verdicts = detector.scan(MIXED)
    assert 0 < np.isnan(verdicts.score).sum() < len(MIXED)
    np.testing.assert_allclose(score, verdicts.score, atol=1e-3)
    assert (p_value.tolist(), flagged.tolist()) == (verdicts.p_value.tolist(), verdicts.flagged.tolist())


def branching(_signal, sample):
    lead = sample.log_probabilities[:, 0]
    yield Feature("doubt", lead if lead.sum() > -1 else -lead)


def other_when_traced(_signal, sample):
    yield Feature("doubt", sample.log_probabilities[:, 0] + 1000 * torch.compiler.is_exporting())


@pytest.mark.slow
@pytest.mark.usefixtures("singly")
@pytest.mark.parametrize(
    ("features", "cause"), [(branching, "data-dependent"), (other_when_traced, "`score` differs")]
)
def test_what_cannot_be_exported_is_refused_by_name_and_the_old_file_stays(
    features, cause, tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr(Margin, "features", features)
    (out := tmp_path / "a.onnx").write_text("old")
    with pytest.raises(InputError, match=f"'margin' on the network 'lenet' cannot be exported.*{cause}"):
        export_detector(detector_of("margin"), out)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.onnx", "old")]
    assert capfd.readouterr() == ("", "")


def test_cpr_is_refused_for_its_gradients_in_a_few_words(tmp_path):
    with pytest.raises(
        InputError, match=r"'cpr'.*exported\. Each of its scans follows the network's gradient"
    ):
        export_detector(detector_of("cpr"), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_weights_beyond_one_file_are_refused(detector_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(write, "_MOST_BYTES", 1000)
    with pytest.raises(InputError, match="one ONNX file holds at most"):
        export_detector(bater.load(detector_folder), tmp_path / "a.onnx")


def test_a_served_models_preprocessing_is_in_the_metadata(detector_folder):
    detector, steps = bater.load(detector_folder), {"resize": [20], "crop": [16, 16], "interpolation": "box"}
    spec = detector.description.network.model_copy(update={"preprocessing": Preprocessing(**steps)})
    detector.description = detector.description.model_copy(update={"network": spec})
    stored = json.loads(metadata(detector)["preprocessing"])
    assert (steps | {"upright": False, "transparency": "dropped", "mode": "L"}).items() <= stored.items()


def test_the_licences_of_both_networks_are_in_the_metadata(detector_folder):
    detector = bater.load(detector_folder)
    second = detector.description.network.model_copy(update={"name": "timm/other", "licence": "cc-by-nc-4.0"})
    spec = detector.description.network.model_copy(update={"licence": "mit"})
    networks = {"network": spec, "other_networks": {"second": second}}
    detector.description = detector.description.model_copy(update=networks)
    assert json.loads(metadata(detector)["licences"]) == [
        {"network": "lenet", "licence": "mit"},
        {"network": "timm/other", "licence": "cc-by-nc-4.0"},
    ]


def test_a_missing_extra_and_a_wrong_suffix_are_named(tmp_path, monkeypatch, capsys):
    assert main(["export", "--out", "models/detector/detector.json"]) == 2
    assert "must end in .onnx" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert main(["export", "--out", str(tmp_path / "a.onnx")]) == 2
    assert "needs onnxruntime. Install the extra: pip install 'bater[export]'" in capsys.readouterr().err
