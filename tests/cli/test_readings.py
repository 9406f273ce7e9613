"""A file that loaders read differently is flagged if any reading is, through every interface."""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import bater
from bater.cli.main import main
from bater.runtime.decode import decode
from bater.runtime.readings import readings
from bater.settings import Preprocessing
from tests.cli.test_scan import column, put, scan
from tests.deploy.serving import in_thread
from tests.detectors.tiny import SHAPE, noise, pictures


@pytest.fixture(autouse=True)
def _project(detector_folder, tmp_path, monkeypatch):
    shutil.copytree(detector_folder, tmp_path / "models/detector")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def detector(detector_folder):
    return bater.load(detector_folder)


def encoded(pixels, orientation=1):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(file, "PNG", exif=exif)
    return file.getvalue()


def hiding(shown):
    """Grey and alpha that give `shown` on white, and a far darker picture without the alpha."""
    return np.dstack([np.zeros_like(shown), 255 - shown])


def plainly(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("L"))[None, None]


@pytest.fixture(scope="module")
def files(detector):
    """An honest file, and two that a viewer shows as the same picture and a plain loader does not."""
    images = pictures(30)
    shown = images[detector.scan(images).score.argmin(), 0]
    return [encoded(shown), encoded(hiding(shown)), encoded(np.rot90(shown), 6)]


@pytest.fixture(scope="module")
def expected(detector, files):
    """The verdicts on what a plain loader sees."""
    verdicts = detector.scan(np.concatenate([plainly(file) for file in files]))
    assert verdicts.flagged.tolist() == [False, True, True]
    return verdicts


def test_python_scans_every_reading(detector, files, expected):
    images = detector.read(files)
    assert (images == images[0]).all()
    kept = [images, images.copy(), np.concatenate([images[:1], images[1:]]), images[::-1][[2, 1, 0]]]
    for batch in [*kept, pickle.loads(pickle.dumps(images))]:
        verdicts = detector.scan(batch)
        np.testing.assert_allclose(verdicts.score, expected.score, rtol=1e-4)
        assert verdicts.flagged.tolist() == [False, True, True]
        assert verdicts.label.tolist() == [expected.label[0]] * 3
    assert not len(detector.scan(images[:0]))


def test_the_first_reading_still_flags(detector):
    stored = pictures(1)[0, 0]
    images = detector.read(encoded(np.dstack([stored, noise(1)[0, 0]])))
    own = detector.scan(np.asarray(images))
    assert own.flagged[0]
    assert detector.scan(images).score == pytest.approx(own.score)


def test_the_commands_scan_every_reading(files, expected, capsys):
    names = [put(f"in/{number}.png", file) for number, file in enumerate(files)]
    code, rows = scan("in")
    assert (code, column(rows, "flagged")) == (1, [False, True, True])
    assert [row["warning"] and row["warning"].endswith("2 readings") for row in rows] == [None, True, True]
    assert main(["explain", names[2], "--out", "why.png"]) == 0
    assert f"{expected.class_name[2]}, flagged" in capsys.readouterr().out


def test_evaluate_counts_an_attack_in_another_reading(files, expected):
    fooled = expected.label != expected.label[0]
    assert fooled.any()
    put("clean/a.png", files[0])
    for number in (1, 2):
        put(f"attacked/{number}/a.png", files[number])
    assert main(["evaluate", "--clean", "clean", "--attacked", "attacked", "--out", "out.json"]) == 0
    metrics = json.loads(Path("out.json").read_text())
    assert (metrics["n_identical"], metrics["n_successful"], metrics["flagged"]) == (0, fooled.sum(), 1)


def test_the_server_scans_every_reading(detector, files):
    with in_thread(detector) as server:
        assert column(server.scan(*files)[1]["results"], "flagged") == [False, True, True]


def test_recalibrating_on_such_files_gives_them_the_stated_rate(detector_folder):
    detector = bater.load(detector_folder)
    known, new = (
        detector.read(encoded(np.rot90(image[0]), 6) for image in pictures(200, seed)) for seed in (1, 2)
    )
    assert detector.scan(new).flagged.mean() > 0.15
    assert 0 < detector.recalibrate(known, known_clean=True).scan(new).flagged.mean() < 0.1


def test_readings_are_only_those_that_differ_and_that_the_preprocessing_leaves_open():
    grey = pictures(1)[0, 0]
    served = Preprocessing(resize=[16], crop=[16, 16], interpolation="bilinear", upright=True)
    both = decode(encoded(hiding(grey) + np.uint8([9, 0]) * (grey[..., None] > 99), 6))
    assert len(readings(both, SHAPE, None)) == 4
    assert len(readings(both, SHAPE, served)) == 1
    assert len(readings(decode(encoded(np.dstack([grey, np.full_like(grey, 255)]))), SHAPE, None)) == 1
    assert len(readings(decode(encoded(grey | grey[::-1, ::-1], 3)), SHAPE, None)) == 1
