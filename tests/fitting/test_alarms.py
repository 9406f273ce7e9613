"""`detector.signals` and `detector.alarms`, from `bater.fit` to a scan, an explanation and an export."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import bater
from bater.fitting.selection import fit_regression
from bater.fitting.tables import FeatureTables
from bater.runtime.alarms import Column
from bater.settings import DetectorSettings
from bater.signals.entropy import Entropy
from tests.fitting.digits import digits, trained


def fit(count, **detector):
    params = {"detector": {"rules": "clean_only", "corruptions": [], **detector}, "references.per_class": 5}
    return bater.fit(trained(), digits("fit")[0][:count], params=params, device="cpu")


@pytest.fixture(scope="module")
def detector():
    return fit(1200, name="log_margin", alarms=["impulses"], fpr=0.1)


@pytest.fixture(scope="module")
def attacks():
    """For each alarm, images that only it can see: near ties between two classes, and scattered pixels."""
    model, images = trained(), torch.from_numpy(digits("unseen")[0][:80]) / 255
    own, low, high = model(images).argmax(1), images, images.roll(1, 0)
    differ = own != own.roll(1)
    for _ in range(6):
        middle = (low + high) / 2
        same = (model(middle).argmax(1) == own).view(-1, 1, 1, 1)
        low, high = torch.where(same, middle, low), torch.where(same, high, middle)
    salted = torch.where(torch.from_numpy(np.random.default_rng(0).random(images.shape) < 0.02), 1, images)
    found = {"log_margin": high[differ], "impulses": salted}
    return {name: (each * 255).round().byte().numpy() for name, each in found.items()}


@pytest.fixture(scope="module")
def mixed(attacks):
    return np.concatenate([digits("unseen")[0][:20], *(each[:10] for each in attacks.values())])


def fired(detector, images):
    """The share of the images on which each alarm fires."""
    regression = detector.description.regression
    above = regression.alarm_scores(detector.features(images)) > detector.calibration.threshold
    return dict(zip(regression.alarms, above.mean(0), strict=True))


def test_two_alarms_share_the_one_false_alarm_rate(detector):
    unseen = digits("unseen")[0]
    assert 0.055 < detector.scan(unseen).flagged.mean() < 0.145
    assert all(0.02 < share < 0.1 for share in fired(detector, unseen).values())


@pytest.mark.parametrize(("own", "other"), [("log_margin", "impulses"), ("impulses", "log_margin")])
def test_each_alarm_catches_its_own_kind_of_attack(own, other, detector, attacks):
    shares = fired(detector, attacks[own])
    assert detector.scan(attacks[own]).flagged.mean() >= shares[own] > 0.9
    assert shares[other] < 0.3


def test_torch_numpy_and_a_saved_detector_give_one_score(detector, mixed, tmp_path):
    regression, scores = detector.description.regression, detector.scan(mixed).score
    rows = pd.DataFrame(detector.features(mixed), columns=regression.features)
    np.testing.assert_allclose(regression.score_rows(rows), scores, atol=1e-5)
    detector.save(tmp_path / "saved")
    np.testing.assert_allclose(bater.load(tmp_path / "saved", trained()).scan(mixed).score, scores, atol=1e-4)


def test_the_gradient_is_that_of_every_alarm_that_is_about_to_fire(detector, attacks):
    regression, ties = detector.description.regression, attacks["log_margin"].copy()
    ties[..., 0, 0] = ties[..., 0, 3] = ties[..., 0, 6] = 255
    both = (regression.alarm_scores(detector.features(ties)) > 0).all(1)
    assert both.any()
    images = (torch.from_numpy(ties[both]) / 255).requires_grad_()
    summed = 0
    for name, alarm in regression.alarms.items():
        alone = copy.copy(detector)
        one = regression.model_copy(update={"alarms": {name: alarm}})
        alone.description = detector.description.model_copy(update={"regression": one})
        summed = summed + alone.scorer()(images)[2]
    score = detector.score(images)
    np.testing.assert_allclose(score.detach(), detector.scan(ties[both]).score, atol=1e-5)
    found, expected = (torch.autograd.grad(each.sum(), images)[0] for each in (score, summed))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_a_detector_whose_signal_is_not_installed_says_so(detector, tmp_path, monkeypatch):
    detector.save(tmp_path / "saved")
    with pytest.raises(bater.InputError, match="which is a folder"):
        bater.load(tmp_path / "saved/detector.json", trained())
    monkeypatch.setattr("bater.detectors.detector.signal_names", lambda: ["log_margin"])
    with pytest.raises(bater.InputError, match="reads the signal 'impulses', which this bater lacks"):
        bater.load(tmp_path / "saved", trained())


@pytest.mark.slow
def test_an_export_gives_it_too(detector, mixed, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from bater.detectors.export.write import export_detector

    export_detector(detector, tmp_path / "a.onnx")
    session, verdicts = onnxruntime.InferenceSession(tmp_path / "a.onnx"), detector.scan(mixed)
    score, flagged = session.run(["score", "flagged"], {"images": mixed})
    np.testing.assert_allclose(score, verdicts.score, atol=2e-3)
    np.testing.assert_array_equal(flagged, verdicts.flagged)


@pytest.mark.parametrize(
    ("alarm", "title"),
    [("log_margin", "margin of the prediction"), ("impulses", "isolated pixels and thin lines")],
)
def test_an_explanation_splits_the_score_of_the_alarm_that_fired(alarm, title, detector, attacks):
    explanation = detector.explain(attacks[alarm][detector.scan(attacks[alarm]).score.argmax()])
    assert list(explanation.shares) == [title]
    assert explanation.baseline + explanation.shares[title] == pytest.approx(explanation.score, abs=1e-3)


def test_added_signals_join_the_first_alarm_and_their_shares_add_up(attacks):
    detector = fit(
        300, name="margin", signals=["impulses", "wasserstein"], alarms=["confidence"], layers=["3"]
    )
    first, second = detector.description.regression.alarms.values()
    assert {"/doubt", "/impulse_light_peak_l2", "3/distance"} <= set(first.features)
    assert second.features == ["/odds_against"]
    explanation = detector.explain(attacks["impulses"][0])
    assert (len(explanation.shares), next(iter(explanation.shares))) == (3, "isolated pixels and thin lines")
    total = explanation.baseline + sum(explanation.shares.values())
    assert total == pytest.approx(explanation.score, abs=1e-3)


@pytest.mark.parametrize("key", ["signals", "alarms"])
def test_two_signals_with_a_feature_of_the_same_name_are_refused(key):
    with pytest.raises(bater.InputError, match=r"photo_textures.* textures both have a feature 3/mean"):
        fit(300, name="photo_textures", **{key: ["textures"]})


@pytest.mark.parametrize("key", ["name", "signals", "alarms"])
@pytest.mark.parametrize("signal", ["entropy", "second_network"])
def test_a_signal_with_no_features_is_refused(key, signal, monkeypatch):
    monkeypatch.setattr(Entropy, "features", lambda *_: [])
    with pytest.raises(bater.InputError, match=f"signal {signal} gives no feature"):
        fit(60, **{"name": "margin", key: signal})


def test_the_head_of_traces_reads_only_pixels_and_learns_from_failed_attempts():
    names = ["/doubt", "/wavelet_0"]
    columns = [Column(names[0], "margin"), Column(names[1], "wavelets")]
    rng, count = np.random.default_rng(0), 200
    clean = pd.DataFrame(rng.normal(size=(count, 2)), columns=names).assign(source=range(count), side="fit")
    # Its few successes show in the margin alone, and its failures in the pixels.
    succeeded = np.arange(count) < 20
    attacked = clean.assign(adversarial=succeeded, linf=0.1)
    attacked[names] = rng.normal(size=(count, 2)) + np.where(succeeded[:, None], [4, 0], [0, 4])
    tables = FeatureTables(clean, {"far": attacked}, columns, {"margin": [], "wavelets": []}, {})
    settings = DetectorSettings(name="margin", signals=["wavelets"], traces=["far"])
    usual, of_traces = (each.weights for each in fit_regression(tables, settings).alarms["margin"].heads)
    assert usual["/doubt"] > 3 * abs(usual["/wavelet_0"])
    assert of_traces["/doubt"] == 0
    assert of_traces["/wavelet_0"] > 1
    unfitted = settings.model_copy(update={"evaluation_only": ["far"]})
    assert len(fit_regression(tables, unfitted).alarms["margin"].heads) == 1
