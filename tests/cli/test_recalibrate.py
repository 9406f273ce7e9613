import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from dvc.repo import Repo

import bater
from bater.cli.main import main
from bater.detectors.detector import Detector
from tests.cli.test_scan import image_table, put
from tests.core.test_private import added, git
from tests.core.test_replacing import mode
from tests.detectors import tiny
from tests.detectors.tiny import Own, floats, noise, pictures


@pytest.fixture(autouse=True)
def _project(detector_folder, tmp_path, monkeypatch):
    shutil.copytree(detector_folder, tmp_path / "models/detector")
    monkeypatch.chdir(tmp_path)


def recalibrate(images, *options):
    return main(["recalibrate", image_table("clean.parquet", images), *options])


@pytest.mark.parametrize("out", ["new/detector", "models/detector"])
def test_it_agrees_with_the_method(out, detector_folder, capsys):
    images = pictures(299)
    assert recalibrate(images, "--out", out, "--fpr", "0.1") == 0
    expected, saved = bater.load(detector_folder), bater.load(out)
    before = expected.scan(images).flagged.sum()
    expected.recalibrate(images, 0.1)
    assert saved.fpr == 0.1
    np.testing.assert_allclose(saved.calibration.scores, expected.calibration.scores, atol=1e-4)
    np.testing.assert_array_equal(saved.scan(images).score, expected.scan(images).score)
    printed, messages = capsys.readouterr()
    old, new, _, advice = printed.splitlines()
    assert advice.endswith(f"bater verdict --detector {out}")
    assert f"5% flags {before} of 299" in old
    assert "10% flags 29 of 299" in new
    assert "warning" not in messages


def test_duplicates_count_once(detector_folder, capsys):
    images = pictures(40)[np.minimum(np.arange(70), 39)]
    assert recalibrate(images, "--out", "new") == 0
    assert "30 of the 70 images are exact duplicates" in capsys.readouterr().err
    expected = np.sort(bater.load(detector_folder).scan(pictures(40)).score)
    for detector in (bater.load("new"), bater.load(detector_folder).recalibrate(floats(images))):
        np.testing.assert_allclose(detector.calibration.scores, expected, atol=1e-4)


def attacked(images, detector):
    """The images after one signed step against the classifier."""
    pixels = floats(images).requires_grad_()
    (gradient,) = torch.autograd.grad(detector.classifier(pixels).amax(1).sum(), pixels)
    return (255 * (pixels.detach() - 0.3 * gradient.sign()).clamp(0, 1)).byte().numpy()


def brighter(images):
    """As from another camera. The old threshold flags too many of them."""
    return images + np.uint8(3)


@pytest.mark.parametrize(
    ("count", "attacks", "camera"),
    [(300, 30, np.copy), (40, 4, np.copy), (300, 30, brighter), (100, 45, np.copy), (100, 100, np.copy)],
)
def test_attacks_among_the_images_are_refused_and_nothing_changes(count, attacks, camera, capsys):
    detector, images = bater.load("models/detector"), camera(pictures(count))
    images[:attacks] = attacked(images[:attacks], detector)
    before = detector.calibration.threshold
    with pytest.raises(bater.InputError, match="may be attacks"):
        detector.recalibrate(images, fpr=0.06)
    assert (detector.calibration.threshold, detector.fpr) == (before, 0.05)
    for out in ("new", "models/detector"):
        assert recalibrate(images, "--out", out) == 2
        assert "--known-clean" in capsys.readouterr().err
    assert (Path("new").exists(), bater.load("models/detector").calibration.threshold) == (False, before)


def test_clean_images_from_another_camera_get_their_rate_back():
    unseen = brighter(pictures(1500, seed=1))
    assert bater.load("models/detector").scan(unseen).flagged.mean() > 0.15
    assert recalibrate(brighter(pictures(1000)), "--out", "new") == 0
    assert 0.02 < bater.load("new").scan(unseen).flagged.mean() < 0.09


def test_images_that_no_score_tells_from_attacks_need_the_users_word():
    assert recalibrate(noise(99), "--out", "new") == 2
    assert recalibrate(noise(99), "--out", "new", "--known-clean") == 0
    assert bater.load("new").scan(noise(99)).flagged.sum() == 4


@pytest.fixture
def stages():
    """A DVC project whose stages have not run yet."""
    Repo.init(no_scm=True).close()
    Path("dvc.yaml").write_text(
        "stages:\n"
        "  fit: {cmd: fit, outs: [models/detector]}\n"
        "  smooth: {foreach: [a], do: {cmd: smooth, outs: ['smoothed/${item}']}}\n"
    )
    Path("current").symlink_to("models/detector")


@pytest.mark.usefixtures("stages")
@pytest.mark.parametrize("out", ["models/detector", "current", "smoothed/a", "smoothed/a/mine", "smoothed"])
def test_a_folder_that_dvc_would_erase_is_refused(out, monkeypatch, capsys):
    with pytest.raises(bater.InputError, match="`dvc repro` would erase"):
        bater.load("models/detector").recalibrate(pictures(30), fpr=0.25).save(out)
    monkeypatch.setattr(Detector, "scan", None)
    assert recalibrate(pictures(30), "--out", out, "--fpr", "0.25") == 2
    assert "`dvc repro` would erase" in capsys.readouterr().err
    assert (bater.load("models/detector").fpr, Path("smoothed").exists()) == (0.05, False)


@pytest.mark.usefixtures("stages")
def test_a_project_has_room_beside_its_outputs_and_a_stage_may_write_its_own(monkeypatch):
    assert recalibrate(pictures(30), "--out", "models/mine") == 0
    monkeypatch.setenv("DVC_STAGE", "smooth@a")
    assert [recalibrate(pictures(30), "--out", out) for out in ("smoothed/a", "models/detector")] == [0, 2]


def test_a_stale_detector_is_not_recalibrated(capsys):
    Path("params.yaml").write_text("seed: 0")
    Path("dvc.lock").write_text("stages: {fit: {outs: [{path: models/detector, md5: other.dir}]}}")
    assert recalibrate(pictures(30), "--out", "new") == 2
    assert "out of date" in capsys.readouterr().err


def test_the_saved_detector_is_private_and_git_ignores_it(tmp_path):
    shutil.rmtree("models")
    git(tmp_path, "init")
    tiny.build_detector().save("first")
    assert recalibrate(pictures(30), "--detector", "first", "--out", "any name") == 0
    assert added(tmp_path) == {"clean.parquet"}
    for folder in (Path("first"), Path("any name")):
        assert (mode(folder), {mode(file) for file in folder.iterdir()}) == (0o700, {0o600})


def test_images_that_score_too_low_get_a_warning(detector_folder, capsys):
    images = pictures(400)
    lowest = images[bater.load(detector_folder).scan(images).score.argsort()[:60]]
    assert recalibrate(lowest, "--out", "new") == 0
    assert "If these are training images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("count", "options", "causes"),
    [
        (18, "", ["at least 19", "there are 18"]),
        (150, "--fpr 0.001", ["at least 999", "there are 150"]),
        (30, "--fpr 5", ["between 0 and 1"]),
        (30, "--fpr 0", ["between 0 and 1"]),
        (30, "--fpr nan", ["between 0 and 1"]),
        (30, "gone.png", ["gone.png"]),
        (300, "bad", ["bad/a.png: empty", r"bad/b\n.parquet"]),
        (2, "bad", ["bad/a.png: empty"]),
    ],
)
def test_bad_input_stops_it_and_nothing_is_written(count, options, causes, capsys):
    put("bad/a.png", b"")
    put("bad/b\n.parquet", b"x")
    assert recalibrate(pictures(count), *options.split(), "--out", "new") == 2
    messages = capsys.readouterr().err
    assert all(cause in messages for cause in causes)
    assert sorted(path.name for path in Path().iterdir()) == ["bad", "clean.parquet", "models"]


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("models", "no part of a detector"),
        ("clean.parquet", "is a file"),
        ("clean.parquet/a", "not a folder"),
    ],
)
def test_out_is_checked_before_any_scoring(out, cause, monkeypatch, capsys):
    monkeypatch.setattr(Detector, "scan", None)
    assert recalibrate(pictures(30), "--out", out) == 2
    assert cause in capsys.readouterr().err


def test_a_custom_network(custom_detector_folder):
    put("own.py", f"from {tiny.__name__} import Own\n".encode())
    options = ["--detector", str(custom_detector_folder), "--network", "own.py:Own", "--out", "new"]
    assert recalibrate(pictures(30), *options) == 0
    assert len(bater.load("new", Own()).calibration.scores) == 30


@pytest.mark.usefixtures("stages")
def test_a_project_that_dvc_cannot_read_is_not_written_into(capsys):
    Path("dvc.yaml").write_text("stages: [")
    assert recalibrate(pictures(30), "--out", "models/detector") == 2
    assert "DVC cannot say what it would erase" in capsys.readouterr().err
