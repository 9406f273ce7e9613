"""The input transforms and the textures, against SciPy, PyTorch's own resizing and naive loops."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn.functional import interpolate, pad

from bater.signals.textures import MOST_TEXTURES, Textures
from bater.signals.transforms import TRANSFORMS, contrast, shift, shrink, smooth
from tests.signals.measure import batch_with

IMAGES = torch.rand(3, 2, 16, 25, generator=torch.Generator().manual_seed(0))


def textures_of(outputs):
    return Textures(["layer"]).summaries()["layer/textures"](batch_with(outputs))


def test_contrast_wipes_faint_marks_and_keeps_mid_grey():
    assert contrast(torch.tensor([0.29, 0.5, 0.6, 0.71])).tolist() == pytest.approx([0, 0.5, 0.75, 1])


def test_shift_and_smooth_are_scipys():
    np.testing.assert_allclose(shift(IMAGES), ndimage.shift(IMAGES, (0, 0, 1, 1), order=0, mode="nearest"))
    square = ndimage.uniform_filter(IMAGES, (1, 1, 2, 2), mode="nearest", origin=(0, 0, -1, -1))
    np.testing.assert_allclose(smooth(IMAGES), square, atol=1e-6)


def test_shrink_is_a_bicubic_resize_with_its_edge_repeated():
    expected = pad(interpolate(IMAGES, (14, 22), mode="bicubic").clamp(0, 1), (1, 2, 1, 1), mode="replicate")
    torch.testing.assert_close(shrink(IMAGES), expected)


@pytest.mark.parametrize("transform", TRANSFORMS.values())
def test_a_transform_has_its_true_gradient_even_after_use_in_inference_mode(transform):
    images = IMAGES[:1, :1, :5, :9].double()
    with torch.inference_mode():
        transform(images.float())
    assert torch.autograd.gradcheck(transform, images.requires_grad_())
    transform(IMAGES[:1, :1, :5, :9].clone().requires_grad_()).sum().backward()


def test_textures_are_each_channels_mean_deviation_and_roughness():
    outputs = torch.randn(2, 3, 4, 5, 6, generator=torch.Generator().manual_seed(0))
    found = textures_of(outputs).view(2, 3, 4)
    for image, channel in np.ndindex(2, 4):
        picture = outputs[image, :, channel].mean(0).numpy()
        steps = abs(picture[1:] - picture[:-1]).sum() + abs(picture[:, 1:] - picture[:, :-1]).sum()
        expected = [picture.mean(), picture.std(), steps / 30]
        np.testing.assert_allclose(found[image, :, channel], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "channels"), [((), 1), ((7,), 7), ((5, 7), 7), ((128, 1, 1), MOST_TEXTURES)]
)
def test_textures_take_any_layer_and_a_bounded_number_of_channels(shape, channels):
    found = textures_of(torch.ones(2, 3, *shape))
    assert found.shape == (2, 3 * channels)
    torch.testing.assert_close(found.sum(1), torch.full((2,), float(channels)), atol=1e-3, rtol=0)
