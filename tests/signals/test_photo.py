"""The photo detector's features against SciPy and naive loops, and its stored size."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from scipy.spatial.distance import correlation
from scipy.special import expit, log_softmax, logsumexp, softmax

import bater
from bater.detectors.weights import model_parts
from bater.models.architectures import lenet
from bater.models.bayesian import make_bayesian
from bater.models.classifier import Classifier
from bater.models.model import CLASSIFIER, Model
from bater.runtime.description import NetworkSpec
from bater.signals.sampling import Sampler
from bater.signals.second_network import agreement_features
from bater.signals.signal import Sample
from bater.signals.wavelets import wavelet_energies
from tests.detectors.any_recipe import MIXED, detector_of
from tests.signals.measure import signals_of

SHAPE = (1, 16, 16)


def unchanged(passes, noisy_weights=0):
    spec = NetworkSpec(
        name="lenet", mode="unchanged", classes=[*"abc"], shape=SHAPE, noisy_weights=noisy_weights
    )
    return Model.draw(make_bayesian(Classifier(spec, lenet(SHAPE, 3, 0.2)), 0.1), passes, 0)


def test_the_agreement_features_are_scipys():
    own, other = np.random.default_rng(0).normal(0, 2, (2, 5, 7))
    sample = Sample(torch.tensor(log_softmax(own, 1)), {})
    found = {each.name: each.values for each in agreement_features("x", sample, torch.tensor(other))}
    for row, (first, second) in enumerate(zip(own, other, strict=True)):
        (*_, runner_up, best), moves = first.argsort(), second - first - (second - first).mean()
        gain, spread = moves[runner_up] - moves[best], np.hypot(moves.std(), 0.01)
        expected = {
            "x_doubt": np.delete(second, best).max() - second[best],
            "x_rank": np.log(expit(second - second[best]).sum()),
            "x_change": np.log(abs(softmax(first) - softmax(second)).sum() + 0.01),
            "x_angle": np.log(correlation(first, second) + 0.001),
            "x_surprise": np.log(0.01 - softmax(second) @ log_softmax(first)),
            "x_gain": gain,
            "x_log_gain": np.log(max(gain, 0) + 0.1),
            "x_relative_gain": np.arcsinh(gain / spread),
            "x_relative_own": moves[best] / spread,
            "x_runner_up": softmax(second)[runner_up],
        }
        assert {name: float(values[row]) for name, values in found.items()} == pytest.approx(expected)


def test_the_first_wavelet_energies_are_a_naive_loops():
    image = np.random.default_rng(0).random((17, 16))
    diagonal = [
        [image[i : i + 2, j : j + 2].flatten() @ [1, -1, -1, 1] for j in range(0, 16, 2)]
        for i in range(0, 16, 2)
    ]
    squares = np.log(np.square(diagonal).reshape(2, 4, 2, 4).mean((1, 3)) + 1e-6)
    found = wavelet_energies(torch.tensor(image)[None, None])[0]
    assert len(found) == 12
    assert found[:2].tolist() == pytest.approx([squares.mean(), -logsumexp(-squares)])


def test_the_model_runs_once_as_it_is_and_each_pass_once_on_its_own_transform():
    model, images, seen = unchanged(2), torch.rand(3, *SHAPE), []
    sampler = Sampler({CLASSIFIER: model}, signals_of("photo", ["pool1"]).values(), {})
    for network in (model.original, *model.passes):
        network.register_forward_pre_hook(lambda network, inputs: seen.append((network, inputs[0])))
    sample = sampler(images)
    assert [network for network, _ in seen] == [model.original, *model.passes]
    assert torch.equal(seen[0][1], images)
    assert torch.equal(seen[1][1], images.flip(3))
    assert torch.equal(seen[2][1][..., 2:, 2:], images[..., :-2, :-2])
    torch.testing.assert_close(sample.log_probabilities, model.original(images).log_softmax(1))


def test_only_the_first_weights_up_to_the_limit_are_drawn_and_stored():
    model = unchanged(1, noisy_weights=500)
    assert list(model_parts({CLASSIFIER: model}, with_draws=True)["draws"]) == [
        "0/conv1.weight",
        "0/conv1.bias",
    ]
    drawn, own = (network.body.state_dict() for network in (model.passes[0], model.original))
    assert [name for name in own if not torch.equal(drawn[name], own[name])] == ["conv1.weight", "conv1.bias"]


@pytest.mark.parametrize(("name", "has_draws"), [("photo", True), ("photo_fast", False)])
def test_only_a_detector_that_runs_noisy_passes_stores_them(name, has_draws, tmp_path):
    detector = detector_of(name, mode="unchanged")
    expected = detector.scan(MIXED)
    for _ in range(2):  # a loaded detector saves as well as a built one
        detector.save(tmp_path / "saved")
        assert bool(load_file(tmp_path / "saved/draws.safetensors")) == has_draws
        detector = bater.load(tmp_path / "saved", device="cpu")
        np.testing.assert_array_equal(detector.scan(MIXED).label, expected.label)
        np.testing.assert_allclose(detector.scan(MIXED).score, expected.score, atol=1e-4)
