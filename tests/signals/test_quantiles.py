import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from bater.signals.distances import wasserstein
from bater.signals.quantiles import block_means, sort_rows


@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (7, 100_000)])
@pytest.mark.parametrize("with_gradient", [False, True])
def test_sorting_is_pytorchs_and_leaves_its_input_alone(shape, with_gradient, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_(with_gradient)
    before = values.detach().clone()
    assert torch.equal(sort_rows(values), before.sort(1).values)
    assert torch.equal(values, before)


def test_gradients_pass_through_sorting_and_blocks():
    values = torch.randn(
        2, 11, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True
    )
    assert torch.autograd.gradcheck(lambda rows: block_means(sort_rows(rows), 4), values)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.integers(1, 40), st.integers(1, 12), st.integers(0, 99))
def test_blocks_hold_equal_mass_and_never_overstate_a_distance(length, blocks, seed):
    rows = np.sort(np.random.default_rng(seed).normal(size=(2, length)), 1)
    short = block_means(torch.tensor(rows), blocks)
    expected = rows if length <= blocks else rows.repeat(blocks, 1).reshape(2, blocks, length).mean(2)
    np.testing.assert_allclose(short, expected, atol=1e-12)
    assert float(wasserstein(short[:1], short[1:])) <= wasserstein_distance(*rows) + 1e-12


def test_zero_blocks_keeps_every_value():
    assert block_means(torch.arange(500.0)[None], 0).shape == (1, 500)
