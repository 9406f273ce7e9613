import shutil
from pathlib import Path

import numpy as np
import pytest

import bater
from bater.cli.main import main
from bater.detectors.deployed import Detector
from tests.cli.test_scan import image_table, put
from tests.detectors import tiny
from tests.detectors.tiny import Own, noise, pictures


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
    old, new, _ = printed.splitlines()
    assert f"5% flags {before} of 299" in old
    assert "10% flags 29 of 299" in new
    assert "warning" not in messages


@pytest.mark.parametrize(
    ("images", "warning"),
    [(pictures(40)[np.arange(43) % 40], "3 of the 43 images are exact dup"), (noise(40), "may not be clean")],
)
def test_doubtful_images_get_a_warning(images, warning, capsys):
    assert recalibrate(images, "--out", "new") == 0
    messages = capsys.readouterr().err
    assert warning in messages
    assert messages.count("warning:") == 1
    assert bater.load("new").fpr == 0.05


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
