"""The signals `residuals` and `patches`, against SciPy and on images whose answer is known."""

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter

from bater.signals.patches import busiest_squares
from bater.signals.residuals import residual_correlations


def test_the_residual_correlations_are_scipys():
    image = np.random.default_rng(0).random((14, 15))
    residual = (image - uniform_filter(image, 3))[1:-1, 1:-1]
    residual /= np.sqrt(uniform_filter(residual**2, 5, mode="constant") + 1e-6)
    found = residual_correlations(torch.tensor(image)[None, None])[0]
    assert len(found) == 7
    beside = (residual[:, :-1] * residual[:, 1:]).mean() + (residual[:-1] * residual[1:]).mean()
    assert found[:2].tolist() == pytest.approx([beside, (residual[:-1, :-1] * residual[1:, 1:]).mean()])


def test_they_see_the_pattern_of_noise_and_not_its_strength():
    white = torch.randn(1, 3, 64, 64)
    blocky = white[..., ::2, ::2].repeat_interleave(2, 2).repeat_interleave(2, 3)
    faint, strong, other = residual_correlations(0.5 + torch.cat([0.03 * white, 0.1 * white, 0.03 * blocky]))
    assert (faint - strong).abs().max() < 0.05
    assert (faint - other).abs().max() > 0.5


def test_the_busiest_square_is_that_of_a_patch_wherever_it_lies_and_not_that_of_a_line():
    images, patch = torch.full((4, 3, 160, 160), 0.5), torch.rand(3, 40, 40)
    images[0, :, 8:48, 16:56], images[1, :, 104:144, 96:136] = patch, patch
    images[2, 0, :, 81] = 1
    first, moved, line, flat = busiest_squares(images)
    torch.testing.assert_close(first, moved)
    assert flat.tolist() == pytest.approx([np.log(1e-5)] * len(flat))
    assert first[3] > line[3] + 5


@pytest.mark.parametrize("shape", [(1, 4, 4), (3, 2, 9), (3, 17, 33)])
def test_small_and_flat_images_get_finite_values_and_gradients(shape):
    images = torch.stack([torch.zeros(shape), torch.rand(shape)]).requires_grad_()
    values = torch.cat([residual_correlations(images), busiest_squares(images)], 1)
    assert values.isfinite().all()
    assert torch.autograd.grad(values.sum(), images)[0].isfinite().all()
