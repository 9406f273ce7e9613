import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

import bater
from bater.models.architectures import lenet, vgg16
from bater.models.model import Model
from bater.signals.textures import end_of_first_block
from bater.signals.transforms import TRANSFORMS
from tests.detectors.tiny import build_detector, floats, noise, pictures
from tests.models.small import wrap
from tests.signals.measure import by_name, fitted


@pytest.mark.parametrize("mode", ["bayesian", "twin", "unchanged"])
def test_the_features_of_the_prediction_are_those_of_a_naive_loop(mode):
    model = build_detector(mode, method="combined").classifier
    sampler, signals = fitted("combined", model, ["conv1"], floats(pictures(30)), torch.arange(30) % 3)
    images = floats(np.concatenate([pictures(3, seed=5), noise(3)]))
    features = by_name(signals, sampler(images))
    for number, image in enumerate(images[:, None]):
        predicted, own = int(model(image).argmax()), model.passes[0](image)[0].numpy()
        each = softmax([member(image)[0].double().numpy() for member in model.passes], 1)
        parts = [
            float(features[f"/entropy_{part}"][number].exp()) - 1e-4 for part in ("expected", "information")
        ]
        assert parts[0] == pytest.approx(entropy(each, axis=1).mean(), abs=1e-5)
        assert sum(parts) == pytest.approx(entropy(each.mean(0)), abs=1e-5)
        for name, transform in TRANSFORMS.items():
            seen = model.passes[0](transform(image))[0].numpy()
            expected = {
                "doubt": np.delete(seen, predicted).max() - seen[predicted],
                "change": np.log(abs(softmax(seen) - softmax(own)).sum() + 0.01),
                "movement": np.log(np.linalg.norm(seen - own) + 0.01),
            }
            for what, value in expected.items():
                assert features[f"/{name}_{what}"][number] == pytest.approx(value, abs=1e-3)


@pytest.mark.parametrize("build", [lenet, vgg16])
def test_it_reads_the_end_of_the_first_block(build):
    classifier = wrap(build((1, 32, 32), 3, 0.1), shape=(1, 32, 32)).classifier
    assert end_of_first_block(Model([classifier]).layer_sizes) == ["pool1"]


def test_without_a_smaller_early_layer_it_reads_the_first():
    assert end_of_first_block({**{f"block{i}": 100 for i in range(9)}, "head": 3}) == ["block0"]


def test_a_saved_detector_scores_alike_in_any_batch_with_finite_gradients(tmp_path):
    detector = build_detector(method="combined")
    detector.save(tmp_path / "detector")
    # No transform changes a black image, so its distances are exactly zero.
    images = torch.cat([floats(pictures(4)), torch.zeros(1, *detector.shape)]).requires_grad_()
    scores = detector.score(images)
    loaded = bater.load(tmp_path / "detector", device="cpu")
    alone = [loaded.scan(image[None].detach()).score[0] for image in images]
    np.testing.assert_allclose(alone, scores.detach(), atol=1e-3)
    (gradient,) = torch.autograd.grad(scores.sum(), images)
    assert gradient.isfinite().all()
    assert gradient[:4].flatten(1).any(1).all()


def test_the_default_has_the_features_of_invariant_but_two_and_sorts_no_layer():
    model, images = build_detector(method="combined").classifier, floats(pictures(30))
    names, labels = ("invariant", "invariant_fast"), torch.arange(30) % 3
    built = [fitted(name, model, ["conv1"], images, labels) for name in names]
    whole, fast = (by_name(signals, sampler(images)) for sampler, signals in built)
    assert whole.keys() - fast.keys() == {"conv1/log_distance", "/entropy_information"}
    assert all(torch.equal(values, whole[name]) for name, values in fast.items())
    assert "conv1/quantiles" not in built[1][0].summaries
