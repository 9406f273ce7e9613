"""Random views, and the randomised witness's key."""

import math

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

from bater import InputError
from bater.models.views import VIEW_DRAWS, random_views
from bater.models.witness import SECRET, RandomisedWitness
from bater.runtime.description import Randomisation
from tests.detectors import tiny


@pytest.mark.parametrize("size", [(20, 20), (14, 30)])
def test_a_view_is_the_turned_and_mirrored_crop_that_scipy_samples(size):
    images, draws = torch.rand(6, 1, *size), torch.rand(6, VIEW_DRAWS)
    found, middle = random_views(images, draws, (0.4, 0.5), 10), (np.array(size) - 1) / 2
    down, across = np.indices(size) - middle[:, None, None]
    for image, view, (share, turn, right, low, mirror) in zip(images, found, draws.tolist(), strict=True):
        side, angle = 0.4 + 0.1 * share, math.radians(10 * (2 * turn - 1))
        points = side * ((across if mirror < 0.5 else -across) + 1j * down) * np.exp(1j * angle)
        centre = middle + (1 - side) * np.array(size) / 2 * (2 * np.array([low, right]) - 1)
        places = [points.imag + centre[0], points.real + centre[1]]
        np.testing.assert_allclose(
            view[0], map_coordinates(image[0], places, order=1, mode="reflect"), atol=1e-4
        )


@pytest.fixture(scope="module")
def classifier():
    return tiny.build_detector().classifier


def test_an_images_draw_follows_from_the_key_and_its_pixels_alone(classifier):
    witness, images = RandomisedWitness(classifier, Randomisation(), "one"), tiny.floats(tiny.pictures(6))
    support = witness(images)
    torch.testing.assert_close(witness(images.flip(0)[:4]), support.flip(0)[:4])
    nudged = images.clone()
    nudged[:, 0, 0, 0] += 1 / 255
    for other in (witness.with_key("two")(images), witness(nudged), witness.for_attacker()(images)):
        assert ((other - support).abs().amax(1) > 1e-3).all()


def test_the_key_is_new_each_time_whatever_the_seed_unless_the_environment_has_one(classifier, monkeypatch):
    def key():
        torch.manual_seed(0)
        return RandomisedWitness(classifier, Randomisation()).key

    assert key() != key()
    monkeypatch.setenv(SECRET, "")
    assert key() != key()
    monkeypatch.setenv(SECRET, "sixteen letters.")
    assert key() == "sixteen letters."
    monkeypatch.setenv(SECRET, "1234")
    with pytest.raises(InputError, match="could be guessed"):
        key()
