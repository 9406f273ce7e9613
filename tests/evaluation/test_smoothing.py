"""The certificate against a linear classifier, where every chance has a closed form."""

import numpy as np
import pytest
import torch
from scipy.stats import binom, norm

from bater.attacks.ball import Ball
from bater.attacks.smoothed import attack_smoothed
from bater.data.store import EVALUATION
from bater.detectors.smoothed import smoothed_detector
from bater.evaluation import smoothing
from bater.evaluation.smoothing import certified_radii, passing_chance
from bater.runtime.calibration import Calibration
from bater.runtime.description import Smoothing
from bater.settings import CertifySettings
from tests.detectors.halfspace import NORMAL, at_distances, halfspace
from tests.models.small import image_table

# So little that no pixel is clipped.
NOISE, VOTES = 0.05, 100


def detector_that_wants(fewest_votes):
    detector = smoothed_detector(
        halfspace(), Smoothing(noise=NOISE, votes=VOTES), at_distances([0.1] * 19), 0.05, 0
    )
    detector.calibration = Calibration(np.full(19, (VOTES - fewest_votes) / VOTES, np.float32), 0.05)
    detector.generator = torch.Generator().manual_seed(0)
    return detector


@pytest.mark.parametrize(("fewest", "classes"), [(51, 2), (100, 2), (30, 10), (93, 1000)])
def test_at_the_passing_chance_the_wrong_classes_pass_just_as_often_as_allowed(fewest, classes):
    chance = passing_chance(fewest, VOTES, classes, 0.001)
    assert (classes - 1) * binom.sf(fewest - 1, VOTES, chance) == pytest.approx(0.001)


@pytest.mark.parametrize("fewest", [51, 67, 100])
def test_the_radius_is_the_distance_to_the_plane_and_on_to_where_a_wrong_answer_passes(fewest):
    detector, distances = detector_that_wants(fewest), np.array([-0.02, 0.01, 0.05, 0.09])
    passing = passing_chance(detector.fewest_votes, VOTES, 2, 0.001)
    counts = detector.votes(at_distances(distances), 40_000).numpy()
    radii = certified_radii(counts, np.ones(4, int), NOISE, passing, 0.001)
    exact = distances + NOISE * norm.ppf(passing)
    assert detector.fewest_votes == fewest
    assert (radii <= exact).all()
    np.testing.assert_allclose(radii, exact, atol=0.003)


@pytest.mark.parametrize("chances", [[0.6, 0.4, 0], [0.4, 0.3, 0.3], [0.95, 0.03, 0.02], [0.1, 0.8, 0.1]])
def test_a_radius_is_too_large_no_more_often_than_stated(chances):
    counts = np.random.default_rng(0).multinomial(200, chances, 20_000)
    radii = certified_radii(counts, np.zeros(len(counts), int), 1.0, 0.5, 0.05)
    exact = -norm.ppf(max(chances[1:]))
    assert (radii > exact).mean() <= 0.05
    assert np.median(radii) > exact - 0.45


def test_an_image_with_only_wrong_votes_has_no_radius():
    assert certified_radii(np.array([[0, 50]]), np.array([0]), 1.0, 0.9, 0.01)[0] < 0


def test_the_best_attack_at_the_exact_radius_gets_past_as_often_as_stated():
    detector = detector_that_wants(70)
    edge = -NOISE * norm.ppf(passing_chance(70, VOTES, 2, 0.1))
    verdicts = detector.scan(at_distances([edge] * 1000))
    assert ((verdicts.label == 0) & ~verdicts.flagged).mean() == pytest.approx(0.1, abs=0.025)


def test_our_attack_finds_the_best_direction():
    images, labels = at_distances([0.1, -0.1]), torch.tensor([1, 0])
    found = attack_smoothed(halfspace(), NOISE, Ball(images, 0.15, norm="l2"), labels, 10, 4)
    torch.testing.assert_close(
        found, images + torch.stack([-0.15 * NORMAL, 0.15 * NORMAL]), rtol=0, atol=1e-4
    )


@pytest.fixture
def table(tmp_path):
    """The table for four images at each of four distances. Wrong answers pass 0.026 beyond the plane."""
    distances = np.repeat([-0.12, 0.035, -0.035, 0.15], 4)
    pixels = (255 * at_distances(distances)).round().byte()
    clean = image_table(
        tmp_path / "clean", pixels, torch.tensor([1] * 8 + [0] * 4 + [1] * 4), [EVALUATION] * 16
    )
    settings = CertifySettings(radii=[0.3, 0.11], draws=2000, attack_steps=5, attack_draws=2)
    return lambda: smoothing.smoothing_table(detector_that_wants(70), clean, settings, 0)


def test_certified_and_attacked_shares_meet_on_a_linear_classifier(table):
    found = table()
    assert found["radius"].tolist() == [0, 0.11, 0.3]
    assert found["certified"].tolist() == found["held"].tolist() == [0.75, 0.25, 0]
    assert (found["broken"].sum(), found["accuracy"][0]) == (0, 0.75)
    reach = norm.ppf(passing_chance(70, VOTES, 2, 0.001)) + norm.ppf(0.0005 ** (1 / 2000))
    assert found["largest_radius"][0] == pytest.approx(NOISE * reach)
    assert found.equals(table())


def test_a_false_certificate_is_counted_as_broken(table, monkeypatch):
    monkeypatch.setattr(smoothing, "certified_radii", lambda *given: certified_radii(*given) + 0.1)
    assert table()["broken"][1] == 8
