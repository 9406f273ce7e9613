"""An exported file as a detector: in Python, in the commands and in the server, with no PyTorch."""

import csv
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import bater
from bater.cli.main import main
from tests.deploy.serving import in_thread, png
from tests.detectors import tiny
from tests.detectors.any_recipe import MIXED, detector_of

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.slow

from bater.detectors.export import int8, write  # noqa: E402

# What bater-runtime lacks.
AS_THE_RUNTIME = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in "torch torchvision dvc pandas pyarrow sklearn ruamel matplotlib".split():
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
from bater.cli.main import main
sys.exit(main())
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path, detector = tmp_path_factory.mktemp("exported") / "a.onnx", detector_of("photo", mode="unchanged")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(write, "_MOST_GROUPED_PIXELS", 0)
        write.export_detector(detector, path)
    return path, detector


@pytest.fixture
def here(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(exported[0], "a.onnx")
    return exported[1]


def assert_same(found, expected):
    for name, values in vars(expected).items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(getattr(found, name), values, atol=0.02, rtol=1e-3)
        else:
            assert getattr(found, name).tolist() == values.tolist()


def runtime(*arguments):
    return subprocess.run([sys.executable, "-c", AS_THE_RUNTIME, *arguments], capture_output=True, text=True)


def test_it_gives_the_librarys_verdicts_for_bytes_floats_and_files_with_several_readings(here):
    loaded = bater.load("a.onnx")
    assert (loaded.classes, loaded.shape, loaded.fpr) == (here.classes, here.shape, here.fpr)
    unrounded = ((MIXED * 0.99 + np.random.default_rng(0).random(MIXED.shape)) / 255).astype(np.float32)
    assert (
        np.abs(here.scan(unrounded).score - here.scan(np.rint(255 * unrounded).astype("u1")).score).max()
        > 0.04
    )
    frames = [Image.fromarray(each[0]) for each in MIXED[22:27]]
    frames[0].save("a.tiff", save_all=True, append_images=frames[1:])
    for images in (
        MIXED,
        MIXED[:0],
        unrounded,
        torch.from_numpy(MIXED),
        here.read(["a.tiff", png(MIXED[0])]),
    ):
        assert_same(loaded.scan(images), here.scan(images))
    assert_same(pickle.loads(pickle.dumps(loaded)).scan(MIXED), here.scan(MIXED))


def test_a_recalibrated_file_has_the_new_threshold_in_its_graph_too(here):
    clean = tiny.pictures(99, seed=7)
    bater.load("a.onnx").recalibrate(clean, 0.02, known_clean=True).save("a.onnx")
    loaded = bater.load("a.onnx")
    assert loaded.calibration.threshold == pytest.approx(np.sort(here.scan(clean).score)[-2], abs=0.01)
    p_value, flagged = onnxruntime.InferenceSession("a.onnx").run(["p_value", "flagged"], {"images": clean})
    assert (flagged.sum(), p_value.tolist()) == (1, loaded.scan(clean).p_value.tolist())


def test_what_is_no_export_is_refused_by_name(here):
    Path("b.onnx").write_bytes(Path("a.onnx").read_bytes()[:1000])
    model = onnx.load("a.onnx")
    del model.metadata_props[:]
    onnx.save(model, "c.onnx")
    for name, cause in {
        "b.onnx": "is no ONNX file",
        "c.onnx": "is no detector",
        "d.onnx": "There is no",
    }.items():
        with pytest.raises(bater.InputError, match=cause):
            bater.load(name)
    with pytest.raises(bater.InputError, match="runs on the CPU"):
        bater.load("a.onnx", device="cuda")
    loaded = bater.load("a.onnx")
    with pytest.raises(bater.InputError, match="did not write"):
        loaded.save("b.onnx")
    Path("c.onnx").replace("a.onnx")
    with pytest.raises(bater.InputError, match="has changed since"):
        loaded.save("e.onnx")


def test_the_commands_need_none_of_the_workflows_packages(here):
    clean, attacked = (
        tiny.write_pngs(Path("clean"), tiny.pictures(30, 9)),
        tiny.write_pngs(Path("bad"), tiny.noise(4)),
    )
    done = runtime("scan", clean, "--detector", "a.onnx", "--out", "out.csv", "--monitor")
    assert done.returncode in (0, 1), done.stderr
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    expected = here.scan(here.read([row["source"] for row in rows]))
    assert [float(row["score"]) for row in rows] == pytest.approx(expected.score, abs=0.01)

    done = runtime(
        "evaluate", "--clean", clean, "--attacked", attacked, "--detector", "a.onnx", "--out", "m.json"
    )
    assert json.loads(Path("m.json").read_text())["fpr"] == pytest.approx(expected.flagged.mean(), abs=1e-6)
    done = runtime(
        "recalibrate", clean, "--detector", "a.onnx", "--out", "b.onnx", "--fpr", "0.1", "--known-clean"
    )
    assert (done.returncode, bater.load("b.onnx").fpr) == (0, 0.1), done.stderr
    for command, remedy in {
        "scan clean --detector a.onnx --out a.parquet": "pip install pyarrow",
        "scan clean": "--detector detector.onnx",
        "export --out c.onnx": "the whole of bater",
        "init project": "the whole of bater",
    }.items():
        done = runtime(*command.split())
        assert (done.returncode, remedy in done.stderr, "Traceback" in done.stderr) == (2, True, False), (
            done.stderr
        )


def test_the_server_runs_it(here):
    with in_thread(bater.load("a.onnx"), workers=2) as client:
        status, answer = client.scan(*map(png, MIXED[:5]))
    assert status == 200
    assert [row["score"] for row in answer["results"]] == pytest.approx(here.scan(MIXED[:5]).score, abs=0.01)


@pytest.mark.parametrize("keeps_its_signal", [True, False])
def test_int8_leaves_the_model_alone_and_sets_the_threshold_on_what_runs(
    here, monkeypatch, keeps_its_signal, capsys
):
    monkeypatch.setattr(write, "_MOST_GROUPED_PIXELS", 0)
    monkeypatch.setattr(int8, "_MOST_TIME", np.inf)
    monkeypatch.setattr(int8, "_LEAST_COSINE", 0.9 if keeps_its_signal else 1.1)
    here.save("folder")
    clean = tiny.pictures(59, seed=102)
    assert (
        main(
            [
                "export",
                "--detector",
                "folder",
                "--clean",
                tiny.write_pngs(Path("clean"), clean),
                "--out",
                "b.onnx",
            ]
        )
        == 0
    )
    assert ("noisy pass 1" in capsys.readouterr().out) == keeps_its_signal
    found, expected = (loaded := bater.load("b.onnx")).scan(clean), here.scan(clean)
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)
    np.testing.assert_allclose(np.sort(found.score), loaded.calibration.scores, atol=0.01)
    assert (np.abs(found.score - expected.score).max() > 0.01) == keeps_its_signal
    assert (b"QuantizeLinear" in Path("b.onnx").read_bytes()) == keeps_its_signal


def test_int8_is_calibrated_on_images_that_score_as_attacks_only_if_they_are_known_clean(here, monkeypatch):
    monkeypatch.setattr(write, "_MOST_GROUPED_PIXELS", 0)
    monkeypatch.setattr(int8, "_MOST_TIME", np.inf)
    monkeypatch.setattr(int8, "_LEAST_COSINE", -1)
    here.save("folder")
    noisy = tiny.write_pngs(Path("noisy"), tiny.noise(40))
    command = ["export", "--detector", "folder", "--clean", noisy, "--out", "b.onnx"]
    assert (main(command), Path("b.onnx").exists()) == (2, False)
    assert main([*command, "--known-clean"]) == 0


@pytest.mark.parametrize("absent", ["torch", "pyarrow"])
def test_a_name_that_needs_the_whole_of_bater_says_so(absent):
    program = f"import sys; sys.modules['{absent}'] = None; import bater; bater.fit"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ModuleNotFoundError" in done.stderr
    assert "the whole of bater" in done.stderr
