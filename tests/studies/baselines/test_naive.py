"""Each baseline against a plain computation of its formula."""

import math
from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from scipy.stats import kstest
from sklearn.covariance import EmpiricalCovariance
from sklearn.neighbors import KernelDensity

from bater.models.architectures import vgg16
from bater.models.model import CLASSIFIER
from bater.signals.batch import Batch
from bater.signals.signal import References, Sample
from bater.studies.baselines.embeddings import (
    MOST_LAYERS,
    MOST_WIDTH,
    channel_means,
    embedding,
    spread_layers,
)
from bater.studies.baselines.jtla import PRIOR_COUNT
from bater.studies.baselines.kd import uncertainty
from bater.studies.baselines.odd import KINDS, SIZES, logit_shifts, noise_patterns
from tests.detectors.tiny import SHAPE, build_detector, floats, pictures
from tests.signals.measure import batch_with, by_name, signals_of

RNG = np.random.default_rng(0)
LAYERS = ["a", "b"]
LABELS = RNG.permutation(np.repeat([0, 1, 2], [50, 30, 20]))
KNOWN = {layer: RNG.normal(size=(100, 6)) + 2 * np.eye(6)[LABELS] + 5 for layer in LAYERS}
KNOWN_PREDICTED = np.where(np.arange(100) < 10, (LABELS + 1) % 3, LABELS)
PREDICTED = np.arange(15) % 3
ASKED = {layer: RNG.normal(size=(15, 6)) + 2 * np.eye(6)[np.arange(15) // 5] + 5 for layer in LAYERS}


def tensors(columns):
    return {name: torch.tensor(values, dtype=torch.float32) for name, values in columns.items()}


def by_layer(values):
    return {f"{layer}/{kind}": values[layer] for layer in LAYERS for kind in ("embedding", "means")}


def features(name, known=None, asked=None):
    references = References(torch.tensor(LABELS), tensors(by_layer(KNOWN) | (known or {})))
    sample = Sample(torch.eye(3)[PREDICTED].log_softmax(1), tensors(by_layer(ASKED) | (asked or {})))
    return by_name(signals_of(name, LAYERS, references), sample)


def class_counts(values, k, leave_out=False):
    """The neighbours' class counts, as rows x layers x classes."""
    counts = []
    for layer in LAYERS:
        centre = KNOWN[layer].mean(0)
        order = cdist(values[layer] - centre, KNOWN[layer] - centre, "cosine").argsort(1)
        counts.append([np.bincount(LABELS[row[leave_out : leave_out + k]], minlength=3) for row in order])
    return np.array(counts).swapaxes(0, 1)


def test_kd_matches_scikit_learn():
    bandwidth = 0.5 * math.sqrt(KNOWN["a"].var(0).sum())
    expected = [
        KernelDensity(bandwidth=bandwidth).fit(KNOWN["a"][label == LABELS]).score([row])
        for row, label in zip(ASKED["a"], PREDICTED, strict=True)
    ]
    found = features("kd", asked={"/uncertainty": np.ones((15, 1))})["a/rarity@h=0.5"]
    np.testing.assert_allclose(-found - 3 * math.log(2 * math.pi * bandwidth**2), expected, rtol=1e-5)


def test_uncertainty_is_the_papers_mean_square_less_the_squared_mean():
    model, images = build_detector().classifier, floats(pictures(5)) / 2
    passes = np.stack([member(images).double().softmax(1) for member in model.passes])
    expected = (passes**2).sum(2).mean(0) - (passes.mean(0) ** 2).sum(1)
    np.testing.assert_allclose(uncertainty(Batch(images, {CLASSIFIER: model}))[:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("k", [10, 90])
def test_lid_matches_a_loop(k):
    nearest = np.sort(cdist(ASKED["b"], KNOWN["b"]))[:, :k]
    expected = [-k / np.log(row / row[-1]).sum() for row in nearest]
    np.testing.assert_allclose(features("lid")[f"b/lid@k={k},batch=100"], expected, rtol=1e-4)


def test_mahalanobis_matches_scikit_learn():
    means = np.stack([KNOWN["a"][label == LABELS].mean(0) for label in range(3)])
    fitted = EmpiricalCovariance(assume_centered=True).fit(KNOWN["a"] - means[LABELS])
    squares = np.stack([fitted.mahalanobis(ASKED["a"] - mean) for mean in means], 1)
    found = features("mahalanobis")
    np.testing.assert_allclose(found["a/mahalanobis@nearest,ridge=1e-06"], squares.min(1), rtol=1e-4)
    np.testing.assert_allclose(
        found["a/mahalanobis@predicted,ridge=1e-06,log"], np.log1p(squares[range(15), PREDICTED]), rtol=1e-4
    )


def test_dknn_matches_a_loop():
    counts, found = class_counts(ASKED, 10), features("dknn")
    np.testing.assert_allclose(found["/dknn@best,k=10,layers=all"], 1 - counts.sum(1).max(1) / 20, atol=1e-6)
    np.testing.assert_allclose(
        found["/dknn@predicted,k=10,layers=late"], 1 - counts[range(15), 1, PREDICTED] / 10, atol=1e-6
    )


@pytest.mark.parametrize(("k", "alpha"), [(1, 0), (2, 0.25), (20, 0.25)])
def test_trust_matches_a_loop(k, alpha):
    distances = []
    for label in range(3):
        rows = KNOWN["a"][label == LABELS]
        radii = np.sort(cdist(rows, rows))[:, 10]
        kept = rows[radii.argsort()[: math.ceil((1 - alpha) * len(rows))]]
        distances.append(np.sort(cdist(ASKED["a"], kept))[:, :k][:, -1])
    expected = [
        np.log(row[label] / np.delete(row, label).min())
        for row, label in zip(np.transpose(distances), PREDICTED, strict=True)
    ]
    np.testing.assert_allclose(features("trust")[f"a/distrust@k={k},alpha={alpha}"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("tail", "p_value"),
    [("flat", lambda hits, of: (1 + hits) / (1 + of)), ("authors", lambda hits, of: hits / of or 1e-16)],
)
def test_jtla_matches_a_loop(tail, p_value):
    k = math.ceil(100**0.4)
    known = class_counts(KNOWN, k, leave_out=True)

    def fisher(counts, group):
        totals = group.sum(0) + PRIOR_COUNT
        expected = k * totals / totals.sum(1, keepdims=True)
        as_high = rel_entr(group, expected).sum(2) >= rel_entr(counts, expected).sum(1) - 1e-9
        return sum(
            math.log(p_value((as_high[:, first] & as_high[:, second]).sum(), len(group)))
            for first, second in combinations_with_replacement(range(2), 2)
        )

    expected = [
        max(fisher(counts, known[other == LABELS]) for other in range(3) if other != label)
        - fisher(counts, known[label == KNOWN_PREDICTED])
        for counts, label in zip(class_counts(ASKED, k), PREDICTED, strict=True)
    ]
    found = features("jtla", known={"/prediction": KNOWN_PREDICTED[:, None]})
    np.testing.assert_allclose(found[f"/jtla@k=x1,layers=all,tail={tail}"], expected, atol=1e-4)


def test_odd_matches_a_loop():
    rng = np.random.default_rng(1)
    known, asked = (rng.normal(size=(count, len(SIZES), len(KINDS), 3)) for count in (100, 15))
    found = features("odd", {"/shifts": known.reshape(100, -1)}, {"/shifts": asked.reshape(15, -1)})
    known, asked = known[:, SIZES.index(0.008), 1], asked[:, SIZES.index(0.008), 1]
    odds = {(c, z): (known[:, z] - known[:, c])[c == LABELS] for c in range(3) for z in range(3) if z != c}
    typical = sum(len(values) * values.var() for values in odds.values()) / 200
    expected = [
        max(
            (row[z] - row[c] - values.mean()) / math.sqrt(values.var() + typical / len(values))
            for (c, z), values in odds.items()
            if c == label
        )
        for row, label in zip(asked, PREDICTED, strict=True)
    ]
    np.testing.assert_allclose(found["/uniform_0.008@authors"], expected, atol=1e-5)


def test_odds_mean_joins_the_noises_before_it_takes_the_highest_class():
    # The references' log odds are 1 or -1, so each mean is 0, and each variance 1 before the added one.
    signs = np.zeros(100)
    for label in range(3):
        signs[label == LABELS] = np.resize([1, -1], (label == LABELS).sum())
    known = np.repeat((signs[:, None] * np.eye(3)[LABELS])[:, None], len(SIZES) * len(KINDS), 1)
    asked = np.zeros((15, len(SIZES), len(KINDS), 3))
    asked[0, 0, 0, 1], asked[0, 1, 2, 2], asked[0, 3, 0, 1] = 18, 27, 900  # the last is not an authors' size
    found = features("odd", {"/shifts": known.reshape(100, -1)}, {"/shifts": asked.reshape(15, -1)})
    assert found["/odds@authors,mean"][0] == pytest.approx(27 / 9 / math.sqrt(1 + 1 / 50))


@pytest.mark.parametrize("mode", ["bayesian", "unchanged"])
def test_logit_shifts_and_their_gradient_match_a_loop(mode):
    model = build_detector(mode).classifier
    network = model.original if mode == "unchanged" else model.passes[0]
    images = floats(pictures(50)).requires_grad_()  # so many that the draws are split
    copies = [(images + 0.1 * torch.tensor(noise)).clamp(0, 1) for noise in noise_patterns(SHAPE, 3)[2]]
    expected = sum(map(network, copies)) / 3 - network(images)
    shifts = logit_shifts(Batch(images, {CLASSIFIER: model}), 3, SIZES)
    found = shifts.view(50, len(SIZES), len(KINDS), 3)[:, SIZES.index(0.1), 2]
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    gradients = (torch.autograd.grad(values[:, 0].sum(), images) for values in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


def test_the_noise_is_fixed_paired_and_of_its_kind():
    normal, uniform, sign = patterns = noise_patterns(SHAPE, 32)
    np.testing.assert_array_equal(patterns[:, ::2], -patterns[:, 1::2])
    assert kstest(normal[::2].ravel(), "norm").pvalue > 0.01
    assert kstest(uniform[::2].ravel(), "uniform", (-1, 2)).pvalue > 0.01
    assert set(sign.ravel()) == {-1, 1}
    # Saved detectors hold statistics of these very patterns.
    np.testing.assert_allclose(patterns[:, 0, 0, 0, 0], [1.12713, 0.32002, 1.0], atol=1e-5)


def test_an_embedding_averages_passes_and_cells():
    outputs = torch.tensor(np.random.default_rng(1).normal(size=(2, 3, 200, 7, 6)))
    cells = [
        outputs[..., top : top + 4, left : left + 3].mean((1, 3, 4)) for top in (0, 4) for left in (0, 3)
    ]
    torch.testing.assert_close(embedding(batch_with(outputs), "layer"), torch.stack(cells, 2).flatten(1))
    torch.testing.assert_close(channel_means(batch_with(outputs), "layer"), outputs.mean((1, 3, 4)))
    tokens = outputs[..., 0]
    torch.testing.assert_close(channel_means(batch_with(tokens), "layer"), tokens.mean((1, 2)))


@pytest.mark.parametrize("shape", [(), (10,), (5000,), (197, 192), (3, 224, 224), (4000, 3, 3), (8, 1, 900)])
def test_an_embedding_is_bounded(shape):
    rows, length = embedding(batch_with(torch.zeros(2, 3, *shape)), "layer").shape
    assert rows == 2
    assert min(math.prod(shape), 512) <= length <= MOST_WIDTH


def test_a_deep_network_gives_activations_of_every_block_and_its_last_layers():
    names = [name for name, _ in vgg16((3, 32, 32), 10, 0.01).named_children() if name != "flatten"]
    *hidden, logits = spread_layers(names)
    assert (len(hidden) + 1, hidden[-1], logits) == (MOST_LAYERS, "pool5", "logits")
    assert {name[:4] for name in hidden} == {"relu", "pool"}
    assert {name[4] for name in hidden} == set("12345")
    numbered = spread_layers([str(number) for number in range(40)])
    assert (len(set(numbered)), numbered[0], numbered[-2:]) == (MOST_LAYERS, "0", ["38", "39"])
