"""The alarm for scaling attacks, on pictures that are hidden where each filter's gradient says it reads."""

import numpy as np
import pytest
import torch
from PIL import Image

from bater.attacks.preprocessing import DifferentiablePreprocessing
from bater.runtime.decode import decode
from bater.runtime.preprocess import network_input
from bater.runtime.scaling import resize_gap, scaling_scores
from bater.settings import Preprocessing

SIZES = [{"resize": [48, 48]}, {"resize": [56]}, {"resize": [48, 48], "letterbox": "centre"}]
FILTERS = ["nearest", "cv2-nearest", "cv2-linear", "cv2-cubic", "torch-nearest", "torch-bilinear"]


def smooth(seed, size=(530, 410)):
    return np.array(
        Image.fromarray(np.random.default_rng(seed).integers(256, size=(5, 5, 3), dtype="u1")).resize(size)
    )


def fires(photo, steps):
    decoded = decode(photo)
    gap = resize_gap(decoded, network_input(decoded, (3, 48, 48), steps), steps)
    return scaling_scores(np.array([gap]))[0] > 0


def hiding(steps):
    photo = torch.zeros(1, 3, 610, 790, requires_grad=True)
    (read,) = torch.autograd.grad(DifferentiablePreprocessing(steps)(photo).sum(), photo)
    return np.where(read[0].permute(1, 2, 0).numpy() != 0, smooth(1, (790, 610)), smooth(0, (790, 610)))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", FILTERS)
def test_a_hidden_picture_fires_and_the_photo_noise_and_stripes_do_not(name, size):
    steps = Preprocessing(crop=[48, 48], interpolation=name, **size)
    assert fires(hiding(steps), steps)
    stripes = [np.arange(530)[:, None] % period < period / 2 for period in (2, 3, 5.5, 7.3, 11, 11.3)]
    noise = np.random.default_rng(0).integers(2, size=(410, 530, 1)) > 0
    assert not any(fires(smooth(0) * pattern, steps) for pattern in [True, noise, *stripes])


@pytest.mark.parametrize("name", ["bilinear", "cv2-area", "torch-bilinear-antialias"])
def test_a_filter_that_averages_has_no_such_alarm(name):
    steps = Preprocessing(resize=[48, 48], crop=[48, 48], interpolation=name)
    assert not steps.skips_pixels
    assert not fires(hiding(steps.model_copy(update={"interpolation": "cv2-linear"})), steps)
