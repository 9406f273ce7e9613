import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy, wasserstein_distance

from bater.signals.distances import DistanceToClass, histograms, wasserstein


def ordered(values):
    return torch.tensor(np.sort(values, -1))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.integers(1, 24), st.integers(1, 24), st.booleans(), st.integers(0, 99))
def test_wasserstein_is_scipys_for_any_two_sizes_with_and_without_ties(size, other_size, ties, seed):
    rng = np.random.default_rng(seed)
    samples, references = rng.normal(size=(3, size)), rng.normal(1, 2, size=(2, other_size))
    if ties:
        samples, references = samples.round().clip(0), references.round().clip(0)
    expected = [[wasserstein_distance(a, b) for b in references] for a in samples]
    np.testing.assert_allclose(wasserstein(ordered(samples), ordered(references)), expected, atol=1e-12)


@pytest.mark.parametrize("sizes", [(12800, 12800), (12800, 3200), (3200, 12800), (2000, 777)])
def test_wasserstein_keeps_its_precision_in_float32_at_a_layers_size(sizes):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(1, size)).clip(0).astype(np.float32) for size in sizes)
    assert float(wasserstein(ordered(a), ordered(b))) == pytest.approx(
        wasserstein_distance(a[0], b[0]), rel=1e-4
    )


@pytest.mark.parametrize("reduce", ["min", "mean", "pooled"])
def test_each_reduction_matches_a_loop_over_scipy(reduce):
    rng = np.random.default_rng(1)
    samples, references = rng.normal(size=(4, 9)), rng.normal(size=(5, 9)).round(1)
    expected = [
        wasserstein_distance(sample, references.ravel())
        if reduce == "pooled"
        else getattr(np, reduce)([wasserstein_distance(sample, reference) for reference in references])
        for sample in samples
    ]
    np.testing.assert_allclose(
        DistanceToClass(ordered(references), "wasserstein", reduce)(ordered(samples)), expected
    )


def naive_histogram(values, low, high):
    centres = np.linspace(low, high, 32)
    nearness = 1 - abs(values.clip(low, high)[:, None] - centres) / (centres[1] - centres[0])
    return nearness.clip(0).mean(0) * 0.999 + 0.001 / 32


@pytest.mark.parametrize("reduce", ["min", "mean", "pooled"])
def test_kl_is_scipys_between_the_histograms(reduce):
    rng = np.random.default_rng(2)
    samples, references = rng.normal(0, 3, size=(3, 50)), rng.normal(size=(4, 50))
    span = references.min(), references.max()
    against = [
        naive_histogram(row, *span) for row in ([references.ravel()] if reduce == "pooled" else references)
    ]
    each = np.array([[entropy(naive_histogram(sample, *span), q) for q in against] for sample in samples])
    expected = each.min(1) if reduce == "min" else each.mean(1)
    np.testing.assert_allclose(DistanceToClass(ordered(references), "kl", reduce)(ordered(samples)), expected)


def test_a_dead_layer_has_a_proper_histogram():
    assert float(histograms(torch.zeros(1, 8), 0.0, 0.0).sum()) == pytest.approx(1)
