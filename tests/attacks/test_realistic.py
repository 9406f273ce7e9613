"""The attacks that people really send, on a linear network whose best change is known."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from torch import nn

from bater.attacks.standard.methods import make_attack
from bater.attacks.standard.rendered import through_jpeg
from bater.core.errors import InputError
from bater.settings import AttackSettings, parse_settings
from tests.models.small import wrap

SHAPE = (3, 48, 64)
GREY, ZEROS = torch.full((4, *SHAPE), 128) / 255, torch.zeros(4, dtype=torch.long)


def likes(channel):
    """Class 1 gains by the mean of this channel, and wins once that rises by two levels from grey."""
    layer = nn.Linear(3, 2)
    weight = torch.stack([torch.zeros(3), 255 * torch.eye(3)[channel]])
    layer.load_state_dict({"weight": weight, "bias": torch.tensor([130.0, 0.0])})
    body = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), layer)
    return wrap(body, -20.0, "bayesian", classes=["a", "b"], shape=SHAPE)


def attacked(method, eps, images=GREY, network=None, **own):
    settings = AttackSettings.model_validate(
        {"extra": {"x": {"method": method, "eps": eps, "draws": 1, **own}}}
    )
    return make_attack("x", settings)(network or likes(0), images, ZEROS)


@pytest.mark.parametrize("method", ["jpeg", "smooth", "colour"])
def test_each_moves_the_channel_that_counts_by_its_whole_budget(method):
    change = 255 * (attacked(method, "8/255") - GREY)
    assert float(change[:, 0].mean()) == pytest.approx(8, abs=1)
    assert change.abs().max() <= (16 if method == "jpeg" else 8.001)
    torch.testing.assert_close(change, change.round(), atol=1e-3, rtol=0)


def test_a_smooth_field_has_small_steps_and_a_colour_change_keeps_equal_colours_equal():
    large = torch.full((4, 3, 240, 240), 128) / 255
    # The other channels have no gradient, so they keep their random start.
    field = 255 * (attacked("smooth", "20/255", large) - large)[:, 1]
    assert field.std() > 5
    assert field.diff(dim=1).abs().max() <= 2 * 20 / 10 + 1.001
    tiled = (torch.randint(256, (4, 3, 24, 32)) / 255).repeat(1, 1, 2, 2)
    recoloured = attacked("colour", "20/255", tiled)
    assert torch.equal(recoloured[..., :24, :32], recoloured[..., 24:, 32:])
    assert (recoloured - tiled).abs().max() > 15 / 255


def test_a_patch_is_one_piece_of_its_share_inside_the_centre_crop():
    for image in attacked("patch", 0.05):
        covered = (image[0] > 192 / 255).numpy()
        assert ndimage.label(covered)[1] == 1
        assert covered.mean() == pytest.approx(0.05, abs=0.005)
        assert not covered[:, :6].any()
        assert not covered[:, -6:].any()
        assert torch.equal(image[:, :, :4], GREY[0, :, :, :4])


def test_transfer_follows_the_second_network_alone():
    network = likes(0)
    with pytest.raises(InputError, match="second_network"):
        attacked("transfer", "16/255", network=network)
    network.second = likes(2).classifier
    change = 255 * (attacked("transfer", "16/255", network=network) - GREY).mean((0, 2, 3))
    assert change.tolist() == pytest.approx([0, 0, 16], abs=1.5)
    with pytest.raises(InputError, match=r"attack\.extra\.x is made on served\.second_network"):
        parse_settings({"attack": {"extra": {"x": {"method": "transfer", "eps": 0.1}}}})


def test_the_jpeg_is_pillows_and_the_gradient_passes():
    pixels = np.random.default_rng(0).integers(256, size=(20, 24, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=70)
    images = (torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255).requires_grad_()
    read = through_jpeg(images, 70)
    np.testing.assert_allclose(
        255 * read[0].detach().permute(1, 2, 0), np.asarray(Image.open(file)), atol=1e-3
    )
    assert torch.autograd.grad(read.sum(), images)[0].eq(1).all()


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ({"eps": None}, "eps"),
        ({"eps": 8}, "eps"),
        ({"options": {"step": 3}}, "options"),
        ({"options": {"steps": 0}}, "options"),
    ],
)
def test_a_bad_value_is_named(own, cause):
    with pytest.raises(InputError, match=rf"attack\.extra\.x\.{cause}"):
        attacked("patch", **{"eps": 0.05} | own)
