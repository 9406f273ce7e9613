import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.stats import norm

import bater
from bater.cli.main import main
from bater.detectors.smoothed import smoothed_detector
from bater.runtime.description import Smoothing
from bater.settings import Settings
from bater.workflow.checks import smoothing_warning
from tests.detectors.halfspace import at_distances, halfspace
from tests.detectors.tiny import build_detector, noise, pictures, write_pngs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, smoothing = tmp_path_factory.mktemp("smoothed") / "detector", Smoothing(noise=1.0, votes=30)
    smoothed_detector(build_detector().classifier, smoothing, pictures(99), 0.1, 0).save(folder)
    return folder


def test_the_votes_follow_the_closed_form_and_the_false_alarms_their_target():
    clean = at_distances(np.random.default_rng(0).uniform(-0.1, 0.1, 2000))
    detector = smoothed_detector(halfspace(), Smoothing(noise=0.05, votes=50), clean[:1000], 0.2, 0)
    detector.generator = torch.Generator().manual_seed(1)
    shares = detector.votes(at_distances([-0.05, 0, 0.1]), 10_000)[:, 1] / 10_000
    np.testing.assert_allclose(shares, norm.cdf([-1, 0, 2]), atol=0.015)
    verdicts = detector.scan(clean[1000:])
    assert 0.14 < verdicts.flagged.mean() < 0.23
    np.testing.assert_array_equal(
        verdicts.flagged, (50 * verdicts.confidence).round() < detector.fewest_votes
    )


def test_a_loaded_detector_draws_noise_that_no_seed_gives_away(folder):
    scores = []
    for _ in range(2):
        torch.manual_seed(0)
        scores.append(bater.load(folder).scan(pictures(60)).score)
    assert not np.array_equal(*scores)


def test_it_scans_no_images_and_is_recalibrated_like_any_other(folder, tmp_path):
    detector = bater.load(folder)
    assert len(detector.scan(pictures(0))) == 0
    detector.recalibrate(pictures(40), fpr=0.5).save(tmp_path / "again")
    again = bater.load(tmp_path / "again")
    assert (again.fpr, again.smoothing, len(again.calibration.scores)) == (0.5, detector.smoothing, 40)


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(pictures(1)[0, 0]).save(tmp_path / "top.png")
    return str(tmp_path / "top.png")


def test_the_scan_command_answers_by_votes(folder, picture, tmp_path):
    assert main(["scan", picture, "--detector", str(folder), "--out", str(tmp_path / "out.csv")]) in (0, 1)
    row = pd.read_csv(tmp_path / "out.csv").iloc[0]
    assert 30 * row["confidence"] == pytest.approx(round(30 * row["confidence"]), abs=1e-4)
    assert row["score"] == pytest.approx(1 - row["confidence"], abs=1e-6)


@pytest.mark.parametrize(
    ("command", "out", "cause"), [("export", "a.onnx", "secret noise"), ("explain", "a.png", "votes")]
)
def test_what_it_cannot_do_is_refused_with_the_cause(command, out, cause, folder, picture, tmp_path, capsys):
    images = [picture] if command == "explain" else []
    assert main([command, *images, "--detector", str(folder), "--out", str(tmp_path / out)]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / out).exists()


def test_equal_counts_of_votes_are_not_taken_for_reused_calibration_images(folder, tmp_path, capsys):
    for name, images in {"clean": pictures(90, seed=5), "attacked": noise(5)}.items():
        write_pngs(tmp_path / name, images)
    sets = [f"--{name}={tmp_path / name}" for name in ("clean", "attacked")]
    assert main(["evaluate", *sets, "--detector", str(folder)]) == 0
    assert "may be those that set the threshold" not in capsys.readouterr().err


@pytest.mark.parametrize(("fpr", "warned"), [("0.02", True), ("0.9", False)])
def test_a_laxer_threshold_is_told_to_void_the_certificate(fpr, warned, folder, tmp_path, capsys):
    # The noise is secret, so the rates lie far enough apart that no draw changes their order.
    bater.load(folder).recalibrate(pictures(99), fpr=0.4).save(tmp_path / "old")
    clean = write_pngs(tmp_path / "clean", pictures(99))
    where = ["--detector", str(tmp_path / "old"), "--out", str(tmp_path / "new")]
    assert main(["recalibrate", clean, "--fpr", fpr, *where]) == 0
    assert ("certified radii no longer hold" in capsys.readouterr().err) == warned


@pytest.mark.parametrize(("channel", "warned"), [({}, True), ({"kind": "gaussian", "noise": 0.25}, False)])
def test_smoothing_a_network_that_never_saw_noise_gets_a_warning(channel, warned):
    settings = Settings(train={"channel": channel}, experiments={"smoothing": [0.25]})
    assert bool(smoothing_warning(settings)) == warned
