"""`Detector.explain`: shares against plain arithmetic, and the map against a change at a known place."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file

import bater
from bater.detectors.explaining import evidence_map, split_scores
from bater.runtime.alarms import Alarm, Column, LogisticHead
from tests.detectors.any_recipe import detector_of
from tests.detectors.synthetic import feature_tables
from tests.detectors.tiny import noise, pictures, regression_of

RELEASED = Path(__file__).parents[1] / "released" / "format1"
IMAGE = noise(1)[0]
RECIPES = [
    *("invariant_fast", "invariant", "bater", "channels", "margin", "photo"),
    *("kd", "lid", "odd", "jtla", "mahalanobis", "dknn", "trust"),
]


def test_with_one_head_a_share_is_weight_times_gap_and_the_range_holds_the_middle_95_percent(detector_folder):
    detector, clean = bater.load(detector_folder), pictures(199, seed=102)  # its calibration images
    explanation = detector.explain(IMAGE)
    usual, own = detector.features(clean), detector.features(IMAGE[None])[0]
    for column, (layer, weight) in enumerate({"conv1": 50, "logits": 1}.items()):
        signal, values = f"distance to the class in {layer}", usual[:, column]
        assert explanation.shares[signal] == pytest.approx(weight * (own[column] - values.mean()), abs=1e-3)
        expected = weight * (np.quantile(values, [0.025, 0.975]) - values.mean())
        assert explanation.clean_ranges[signal] == pytest.approx(expected, abs=1e-3)
    assert explanation.baseline == pytest.approx(detector.calibration.scores.mean(), abs=1e-3)


def test_a_head_that_is_drowned_at_both_ends_gets_no_share_and_huge_odds_do_not_overflow():
    heads = [LogisticHead(weights={"/a": 1}, bias=900), LogisticHead(weights={"/b": 1}, bias=0)]
    columns = [Column(f"/{name}", name, title=name) for name in "ab"]
    baseline, shares = split_scores(Alarm(heads=heads), columns, np.array([[3.0, 50], [0, 0]]), np.zeros(2))
    assert baseline == 900
    np.testing.assert_allclose([shares["a"], shares["b"]], [[3, 0], [0, 0]], atol=1e-9)


@pytest.mark.parametrize("name", RECIPES)
def test_the_shares_add_up_to_the_score_of_the_scan(name):
    detector = detector_of(name)
    explanation, verdicts = detector.explain(IMAGE), detector.scan(IMAGE[None])
    shared = {key: values[0] for key, values in vars(verdicts).items() if key != "probabilities"}
    assert {key: getattr(explanation, key) for key in shared} == shared
    total = explanation.baseline + sum(explanation.shares.values())
    assert total == pytest.approx(verdicts.score[0], abs=1e-2, rel=1e-3)
    assert list(explanation.shares) == sorted(explanation.clean_ranges, key=explanation.shares.get)[::-1]
    assert 0 <= explanation.evidence.min() <= explanation.evidence.max() <= 1


def test_features_of_one_kind_are_one_signal():
    assert set(detector_of("invariant_fast").explain(IMAGE).shares) == {
        *("margin of the prediction", "predictive entropy", "isolated pixels and thin lines"),
        *("response to more contrast", "response to a shift", "response to smoothing"),
        *("response to shrinking", "texture in conv1", "texture in logits"),
    }


@pytest.mark.parametrize(("top", "left"), [(2, 30), (20, 4)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_peak_is_where_detail_moves_the_score_and_not_where_there_is_most(top, left, sign):
    image, pattern = np.full((3, 32, 48), 0.5, np.float32), np.zeros((3, 32, 48), np.float32)
    rng = np.random.default_rng(0)
    pattern[:, top : top + 8, left : left + 8] = rng.choice([-1, 1], (3, 8, 8))
    image[:, 20:, 32:] = rng.random((3, 12, 16))
    weights = torch.from_numpy(pattern + 0.01 * rng.normal(size=pattern.shape).astype(np.float32))
    evidence = evidence_map(lambda images: sign * (images * weights).sum((1, 2, 3)), image + 0.05 * pattern)
    assert pattern[0].flat[evidence.argmax()] != 0


def test_a_score_with_no_gradient_or_a_flat_image_has_no_peak(detector_folder):
    assert not evidence_map(lambda images: images.detach().sum((1, 2, 3)), IMAGE / np.float32(255)).any()
    assert bater.load(detector_folder).explain(np.zeros_like(IMAGE)).peak is None


def test_a_file_an_array_and_a_hosts_modes_give_one_explanation(detector_folder, tmp_path):
    detector = bater.load(detector_folder)
    Image.fromarray(IMAGE[0]).save(tmp_path / "a.png")
    expected = detector.explain(tmp_path / "a.png")
    with torch.inference_mode():
        found = detector.explain(torch.from_numpy(IMAGE[None]) / 255)
    assert (found.shares, found.peak) == (expected.shares, expected.peak)
    np.testing.assert_array_equal(found.evidence, expected.evidence)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((noise(2),), "one image, and there are 2"), (([1],), "not a list"), ((IMAGE, noise(3)), "at least 20")],
)
def test_unusable_input_is_named(arguments, cause, detector_folder):
    with pytest.raises(bater.InputError, match=cause):
        bater.load(detector_folder).explain(*arguments)


def test_a_stored_detector_without_clean_features_claims_no_ranges_until_it_gets_clean_images(tmp_path):
    detector, clean = bater.load(RELEASED / "combined"), pictures(40)
    alone = detector.explain(IMAGE)
    assert alone.clean_ranges == {}
    assert alone.baseline + sum(alone.shares.values()) == pytest.approx(alone.score, abs=1e-3)
    compared = detector.explain(IMAGE, clean)
    detector.recalibrate(clean).save(tmp_path / "new")
    assert bater.load(tmp_path / "new").explain(IMAGE).clean_ranges == compared.clean_ranges != {}
    assert set(load_file(tmp_path / "new/calibration.safetensors")) == {"scores", "features"}


def test_a_lone_signal_takes_its_range_from_the_calibration_scores():
    detector = detector_of("margin")
    detector.calibration.features, scores = None, detector.calibration.scores
    explanation = detector.explain(IMAGE)
    (share,), (band,) = explanation.shares.values(), explanation.clean_ranges.values()
    assert share == pytest.approx(explanation.score - np.median(scores), abs=1e-3)
    assert band == pytest.approx(np.quantile(scores, [0.025, 0.975]) - np.median(scores), abs=1e-4)


def test_fitting_keeps_features_of_calibration_images_in_the_regressions_order():
    weights = {"small/distance": 2.0, "big/distance": -1.0}
    regression = regression_of(LogisticHead(weights=weights, bias=0.5))
    calibration = feature_tables().calibrate(regression, 0.05)
    np.testing.assert_allclose(np.sort(calibration.features @ [2, -1] + 0.5), calibration.scores, atol=1e-5)
