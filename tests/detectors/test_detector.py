import foolbox
import numpy as np
import pytest
import torch
from PIL import Image

import bater
from bater.core.errors import InputError
from tests.detectors.tiny import CLASSES, Own, build_detector, floats, noise, pictures, trained_body

VARIANTS = {
    "bayesian": {},
    "twin": {"mode": "twin"},
    "unchanged": {"mode": "unchanged"},
    "custom": {"custom": True},
    "pca": {"pca": 3},
    "kl": {"distance": "kl"},
    "channels": {"method": "channels"},
    "channels in twin mode": {"method": "channels", "mode": "twin"},
}
IMAGES = np.concatenate([pictures(140), noise(10)])  # more than one batch


@pytest.fixture(scope="module")
def detector(detector_folder):
    return bater.load(detector_folder, device="cpu")


def assert_same(actual, expected, tolerance=0.0):
    np.testing.assert_array_equal(actual.label, expected.label)
    np.testing.assert_allclose(actual.score, expected.score, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=tolerance)
    if not tolerance:
        np.testing.assert_array_equal(actual.p_value, expected.p_value)


def test_verdicts_name_the_class_and_hold_the_rate(detector):
    clean, odd = detector.scan(pictures(600)), detector.scan(noise(20))
    assert clean.class_name.tolist() == CLASSES * 200
    assert 0.01 < clean.flagged.mean() < 0.1
    assert odd.flagged.all()
    np.testing.assert_array_equal(clean.flagged, clean.p_value <= detector.fpr)
    np.testing.assert_array_equal(clean.flagged, clean.score > detector.calibration.threshold)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_score_does_not_depend_on_the_batch(variant):
    detector = build_detector(**VARIANTS[variant])
    together = detector.scan(IMAGES).score
    order = np.random.default_rng(0).permutation(len(IMAGES))
    for rows in ([0], [1], [149], order[:7], order):
        np.testing.assert_allclose(detector.scan(IMAGES[rows]).score, together[rows], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_saving_and_loading_keep_the_verdicts(variant, tmp_path):
    detector = build_detector(**VARIANTS[variant])
    expected = detector.scan(IMAGES)
    for _ in range(2):  # a loaded detector saves as well as a built one
        detector.save(tmp_path / "saved")
        detector = bater.load(tmp_path / "saved", Own() if variant == "custom" else None, "cpu")
        assert_same(detector.scan(IMAGES), expected, 1e-5)
        np.testing.assert_array_equal(detector.scan(IMAGES).flagged, expected.flagged)


def test_every_form_of_a_batch_agrees(detector):
    images = pictures(6)
    forms = [torch.from_numpy(images), floats(images), floats(images).double(), images / 255]
    for form in [*forms, np.asfortranarray(images), floats(images).requires_grad_()]:
        assert_same(detector.scan(form), detector.scan(images), 1e-5)
    np.testing.assert_array_equal(detector.score(images), detector.scan(images).score)


def test_the_callers_mixed_precision_does_not_move_scores(detector):
    with torch.autocast("cpu", torch.bfloat16):
        inside = detector.scan(IMAGES)
    assert_same(inside, detector.scan(IMAGES))


@pytest.mark.parametrize("empty", [pictures(0), torch.empty(0, 1, 16, 16), np.array([])])
def test_an_empty_batch_gives_an_empty_result(detector, empty):
    assert [column.shape for column in vars(detector.scan(empty)).values()] == [*[(0,)] * 8, (0, 3)]
    assert detector.score(empty).shape == (0,)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (pictures(20).astype(np.float32), "0-255"),
        ((pictures(20) / 255 - 0.5) / 0.2, "normalised"),
        (np.full((20, 1, 16, 16), np.nan), "NaN"),
        (pictures(20).transpose(0, 2, 3, 1), "channels-last"),
        (np.zeros((20, 1, 20, 20)), "size is wrong"),
        (pictures(1)[0], "batch axis"),
        (pictures(20).astype(np.int64), "int64"),
        (list(pictures(20)), "Stack them"),
    ],
)
def test_bad_arrays_name_the_cause(detector, images, cause):
    for call in (detector.scan, detector.score, detector.recalibrate):
        with pytest.raises(InputError, match=cause):
            call(images)


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradients_match_finite_differences(variant):
    detector = build_detector(**VARIANTS[variant])
    images = (floats(pictures(9)) * 0.9 + 0.05).requires_grad_()
    (gradient,) = torch.autograd.grad(detector.score(images).sum(), images)
    slope = gradient.flatten(1).norm(dim=1)
    step = 1e-3 * gradient / slope.view(-1, 1, 1, 1)
    with torch.no_grad():
        measured = (detector.score(images + step) - detector.score(images - step)) / 2e-3
    # The score has kinks, and a step may cross one.
    assert (measured / slope - 1).abs().quantile(0.75) < 0.03


def test_foolbox_attacks_the_classifier(detector):
    images, labels = floats(pictures(6)), torch.arange(6) % 3
    torch.testing.assert_close(detector.classifier(images).exp().sum(1), torch.ones(6))
    model = foolbox.PyTorchModel(detector.classifier, bounds=(0, 1), device="cpu")
    attack = foolbox.attacks.LinfPGD(steps=10, rel_stepsize=0.2, random_start=False)
    _, crafted, fooled = attack(model, images, labels, epsilons=0.5)
    assert fooled.all()
    assert (detector.scan(crafted).label != labels.numpy()).all()


def test_a_custom_network_must_be_passed_in(custom_detector_folder, detector_folder):
    with pytest.raises(InputError, match="Pass an instance"):
        bater.load(custom_detector_folder)
    with pytest.raises(InputError, match="do not fit the network"):
        bater.load(custom_detector_folder, Own(num_classes=4))
    with pytest.raises(InputError, match="holds its own network"):
        bater.load(detector_folder, Own())


def test_a_network_that_skips_a_tapped_layer_is_refused(custom_detector_folder):
    class Skipping(Own):
        def forward(self, images):
            return self.logits(images.flatten(1)[:, :196])

    with pytest.raises(InputError, match="conv1, which this network does not run"):
        bater.load(custom_detector_folder, Skipping())


def test_a_network_with_the_same_weights_and_other_code_is_refused(custom_detector_folder):
    other = Own()
    other.relu = torch.nn.LeakyReLU(0.1)
    with pytest.raises(bater.InputError, match="computes something else"):
        bater.load(custom_detector_folder, other)


def test_the_callers_network_and_generator_are_untouched(custom_detector_folder, detector_folder):
    mine = Own().train()
    before, generator = {k: v.clone() for k, v in mine.state_dict().items()}, torch.get_rng_state()
    bater.load(custom_detector_folder, mine).scan(IMAGES)
    bater.load(detector_folder).scan(IMAGES)
    torch.testing.assert_close(mine.state_dict(), before, rtol=0, atol=0)
    assert mine.training
    assert all(weight.requires_grad for weight in mine.parameters())
    assert torch.equal(torch.get_rng_state(), generator)


def test_unchanged_mode_gives_exactly_the_users_labels(custom_detector_folder):
    mine = trained_body(custom=True)
    # Blends of two classes, where the labels of noisy weights would differ.
    images = (floats(pictures(300)) + floats(pictures(301, seed=1)[1:])) / 2
    detector = bater.load(custom_detector_folder, mine, "cpu")
    labels = mine(images).argmax(1)
    np.testing.assert_array_equal(detector.scan(images).label, labels)
    assert not torch.equal(detector.classifier.passes[0](images).argmax(1), labels)


def test_recalibrating_moves_the_threshold_alone(detector_folder):
    detector = bater.load(detector_folder)
    before = detector.scan(noise(99))
    with pytest.raises(InputError, match="at least 99"):
        detector.recalibrate(noise(98), fpr=0.01)
    assert detector.fpr == 0.05
    after = detector.recalibrate(noise(99), fpr=0.1, known_clean=True).scan(noise(99))
    np.testing.assert_array_equal(after.score, before.score)
    assert (before.flagged.sum(), after.flagged.sum()) == (99, 9)


def test_read_takes_files_bytes_and_open_images(detector, tmp_path):
    image, file = Image.fromarray(pictures(1)[0, 0]), tmp_path / "a.png"
    image.save(file)
    np.testing.assert_array_equal(
        detector.read([file, str(file), file.read_bytes(), image]), pictures(1).repeat(4, 0)
    )
    assert len(detector.scan(detector.read([]))) == 0
    with pytest.raises(InputError, match=r"absent\.png"):
        detector.read(tmp_path / "absent.png")


def test_a_class_passed_in_place_of_an_instance_is_named(tmp_path):
    build_detector(custom=True).save(tmp_path / "saved")
    with pytest.raises(InputError, match="Call the function or class"):
        bater.load(tmp_path / "saved", Own)
