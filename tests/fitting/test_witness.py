"""A detector with a witness, from `bater.fit` to its attackers, a scan, an explanation and an export."""

import json

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
import torch

import bater
from bater.attacks.adaptive.attempts import attempts
from bater.attacks.adaptive.from_source import attack_with_goal
from bater.attacks.adaptive.search import attacker_of
from bater.data.store import EVALUATION, FIT, ImageInfo, ImageTable, pixel_column, write_images
from bater.detectors.export.write import export_detector
from bater.models.witness import SECRET
from bater.runtime.calibration import Calibration
from bater.settings import AdaptiveSettings, AttackSettings
from tests.detectors.test_hosts import default_dtype
from tests.fitting.digits import digits, trained, untrained

pytestmark = pytest.mark.slow

EPS, FPR = 0.15, 0.1
TRAINED = {"name": "lenet", "width": 0.3, "side": 0, "eps": EPS, "epochs": 12, "batch_size": 64, "lr": 0.015}


def fit(witness, **params):
    images = np.concatenate([digits("train")[0][:1200], digits("fit")[0]])
    detector = {"name": "log_margin", "rules": "clean_only", "corruptions": [], "fpr": FPR}
    return bater.fit(
        trained(), images, params={"witness": witness, "detector": detector, **params}, device="cpu"
    )


@pytest.fixture(scope="module")
def detector():
    return fit(TRAINED)


@pytest.fixture(scope="module")
def randomised():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SECRET, "so that these tests repeat")
        return fit({"name": "randomised"})


def table(folder, shift=0):
    """Unseen digits, with `shift` added to their labels."""
    images, labels = (each[:260] for each in digits("unseen"))
    columns = {
        "source": np.arange(260),
        "side": [EVALUATION] * 60 + [FIT] * 200,
        "label": (labels + shift) % 10,
    }
    info = ImageInfo("digits", list("0123456789"), (1, 28, 28))
    write_images(folder / "clean.parquet", [pa.table(columns | {"pixels": pixel_column(images)})], info)
    return ImageTable(folder / "clean.parquet")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return table(tmp_path_factory.mktemp("clean"))


def attack(detector, clean, eps=EPS, chosen_class=False):
    """The rows of the attack `witness` on 60 digits, and the pixels that it sent."""
    settings = AdaptiveSettings(steps=30, restarts=1, targets=4, random_steps=20)
    run = attack_with_goal("test", attacker_of(detector, clean, settings), chosen_class)
    rows = pa.concat_tables(
        attempts(run, AttackSettings(eps=eps), detector, clean, clean.first(EVALUATION), 0)
    )
    return rows.drop_columns("pixels").to_pandas(), clean.pixels(rows)


def plain_attack(images):
    """The successes of the basic iterative method on the model alone, which leaves it sure of its mistake."""
    model, images = trained(), torch.from_numpy(images) / 255
    answers, point = model(images).argmax(1), images.clone()
    for _ in range(10):
        loss = torch.nn.functional.cross_entropy(model(point.requires_grad_()), answers)
        step = EPS / 4 * torch.autograd.grad(loss, point)[0].sign()
        point = (point + step).clamp(images - EPS, images + EPS).clamp(0, 1).detach()
    return (point[model(point).argmax(1) != answers] * 255).round().byte().numpy()


@pytest.mark.parametrize("kind", ["detector", "randomised"])
def test_the_witness_takes_its_share_of_the_one_false_alarm_rate_and_no_label_changes(kind, request):
    unseen = digits("unseen")[0]
    verdicts = request.getfixturevalue(kind).scan(unseen)
    np.testing.assert_array_equal(verdicts.label, trained()(torch.from_numpy(unseen) / 255).argmax(1))
    assert 0.055 < verdicts.flagged.mean() < 0.16
    assert (verdicts.reason != "").tolist() == verdicts.flagged.tolist()
    assert (verdicts.reason == "witness").mean() > (verdicts.reason == "log_margin").mean() > 0


def test_the_witness_catches_what_the_other_alarm_misses_and_says_so(detector):
    attacked = plain_attack(digits("unseen")[0][:100])
    assert len(attacked) > 50
    assert detector.with_witness(None).scan(attacked).flagged.mean() < 0.3
    assert (detector.scan(attacked).reason == "witness").mean() > 0.85
    explanation = detector.explain(attacked[detector.scan(attacked).score.argmax()])
    assert (explanation.reason, list(explanation.shares)) == ("witness", ["witness's opinion"])
    assert explanation.baseline + sum(explanation.shares.values()) == pytest.approx(
        explanation.score, abs=1e-4
    )


def test_an_attacker_who_has_everything_is_held_by_the_witness_and_only_within_its_budget(detector, clean):
    rows, sent = attack(detector, clean)
    assert rows["evaded"].mean() < 0.5
    assert rows["linf"].max() <= EPS
    verdicts = detector.scan(sent)
    assert rows["evaded"].tolist() == ((verdicts.label != rows["label"]) & ~verdicts.flagged).tolist()
    assert attack(detector.with_witness(None), clean)[0]["evaded"].mean() > 0.85
    assert attack(detector, clean, eps=1)[0]["evaded"].all()


def test_for_a_chosen_class_no_other_mistake_counts(detector, clean):
    rows, sent = attack(detector, clean, eps=0.3, chosen_class=True)
    verdicts = detector.scan(sent)
    assert (rows["target"] != rows["label"]).all()
    assert rows["target"].nunique() >= 8
    assert rows["evaded"].tolist() == ((verdicts.label == rows["target"]) & ~verdicts.flagged).tolist()
    assert 0 < rows["evaded"].mean() < attack(detector, clean, eps=0.3)[0]["evaded"].mean()


def test_the_attack_never_sees_the_key(randomised, clean):
    one, other = (randomised.with_witness(randomised.witness.with_key(key)) for key in "ab")
    (rows, sent), (_, again) = (attack(each, clean, 0.1, chosen_class=True) for each in (one, other))
    assert rows["evaded"].any()
    np.testing.assert_array_equal(sent, again)


def test_ten_tries_get_past_the_random_draws_and_not_past_the_other_alarm(randomised, tmp_path):
    strict = randomised.with_witness(randomised.witness.with_key("a"))
    strict.calibration = Calibration(randomised.calibration.scores, 0.5)
    rows, sent = attack(strict, table(tmp_path, shift=1), eps=0)  # so that each digit is a mistake as it is
    assert (rows["ten_tries"] >= rows["evaded"]).all()
    assert rows["ten_tries"].sum() > rows["evaded"].sum()
    assert not rows["ten_tries"][other := strict.with_witness(None).scan(sent).flagged].any()
    assert other.any()


def test_a_saved_witness_gives_the_same_verdicts(detector, tmp_path):
    images = np.concatenate([digits("unseen")[0][:20], plain_attack(digits("unseen")[0][:20])])
    detector.save(tmp_path / "saved")
    before, after = detector.scan(images), bater.load(tmp_path / "saved", untrained()).scan(images)
    np.testing.assert_allclose(after.score, before.score, atol=1e-5)
    assert after.reason.tolist() == before.reason.tolist()


@pytest.mark.parametrize("kind", ["detector", "randomised"])
def test_no_witness_depends_on_the_default_dtype(kind, request, tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET, "so that the two loads agree")
    request.getfixturevalue(kind).save(tmp_path / "saved")
    images = digits("unseen")[0][:20]
    expected, network = bater.load(tmp_path / "saved", untrained()).scan(images).score, untrained()
    with default_dtype(torch.float64):
        found = bater.load(tmp_path / "saved", network).scan(images).score
    np.testing.assert_array_equal(found, expected, strict=True)


def test_no_file_holds_the_key_and_only_the_environment_repeats_it(randomised, tmp_path, monkeypatch):
    images, folder = digits("unseen")[0][:40], tmp_path / "saved"
    randomised.save(folder)
    assert not any(randomised.witness.key.encode() in file.read_bytes() for file in folder.iterdir())
    assert not np.allclose(bater.load(folder, untrained()).scan(images).score, randomised.scan(images).score)
    monkeypatch.setenv(SECRET, randomised.witness.key)
    np.testing.assert_allclose(
        bater.load(folder, untrained()).scan(images).score, randomised.scan(images).score, atol=1e-5
    )


def exported(detector, folder):
    export_detector(detector, folder / "detector.onnx")
    return onnxruntime.InferenceSession(folder / "detector.onnx")


def test_the_export_names_the_same_alarms(detector, tmp_path):
    session, images = exported(detector, tmp_path), digits("unseen")[0][:300]
    names = [*json.loads(session.get_modelmeta().custom_metadata_map["alarms"]), ""]
    reasons = [names[each] for each in session.run(["reason"], {"images": images})[0]]
    assert reasons == detector.scan(images).reason.tolist()
    assert set(reasons) == {"", "witness", "log_margin"}


def test_an_exported_randomised_witness_draws_afresh_at_the_same_rate(randomised, tmp_path):
    session, images = exported(randomised, tmp_path), digits("unseen")[0]
    (scores, flagged), (again, _) = (session.run(["score", "flagged"], {"images": images}) for _ in range(2))
    assert (scores != again).mean() > 0.3
    assert 0.055 < flagged.mean() < 0.16
    assert len(set(session.run(["score"], {"images": images[:1].repeat(160, 0)})[0])) > 16
    assert randomised.witness.key.encode() not in (tmp_path / "detector.onnx").read_bytes()


def test_heads_are_fitted_on_attacks_on_the_protected_class_though_no_split_evaluates():
    params = {"attack.protect": [3], "attack.cw": {"steps": 5, "searches": 1}, "attack.pgd.steps": 5}
    detector = bater.fit(
        trained(), digits("fit")[0], preset="mnist-5k", params=params | {"detector.name": "margin"}
    )
    verdicts = detector.scan(digits("unseen")[0])
    assert verdicts.flagged.any()
    assert not verdicts.flagged[verdicts.label == 3].any()


def test_with_one_protected_class_that_answer_is_never_flagged_and_the_others_get_the_whole_rate(tmp_path):
    detector, unseen = fit(TRAINED | {"epochs": 4}, **{"attack.protect": [3]}), digits("unseen")[0]
    attacked = plain_attack(unseen[:300])
    detector.save(tmp_path / "saved")
    for each in (detector, bater.load(tmp_path / "saved", untrained())):
        clean, verdicts = each.scan(unseen), each.scan(attacked)
        assert (verdicts.label == 3).sum() > 5
        assert not verdicts.flagged[verdicts.label == 3].any()
        assert not clean.flagged[clean.label == 3].any()
        assert 0.055 < clean.flagged.mean() < 0.16
    assert detector.scan(plain_attack(unseen[clean.label == 3])).flagged.mean() > 0.85
    explanation = detector.explain(attacked[verdicts.label == 3][0])
    assert explanation.baseline + sum(explanation.shares.values()) == pytest.approx(explanation.score)
    assert (
        exported(detector, tmp_path).run(["flagged"], {"images": attacked})[0].tolist()
        == verdicts.flagged.tolist()
    )
