"""The attacks that check ours, on the detector whose evasion has a closed form."""

import sys

import pytest
import torch
from torch import nn

from bater.attacks.adaptive.autoattack import EvasionLogits, autoattack_part
from bater.attacks.adaptive.transfer import transfer_attack
from bater.attacks.ball import Ball
from bater.core.errors import InputError
from bater.settings import AdaptiveSettings
from tests.attacks.adaptive.linear import SHAPE, Linear, halves, zeros

EPS = 0.2
# Can evade; cannot be fooled; can be fooled, and is then flagged.
CLEAN = halves((100, 110), (60, 60), (100, 200))
SETTINGS = AdaptiveSettings(outside_steps=30, outside_queries=500, outside_targets=1, steps=10, restarts=1)


class FourClasses(Linear):
    """With two more classes that never lead, for the losses that need them."""

    classes, device = list("abcd"), torch.device("cpu")

    def judge(self, images):
        log_probabilities, score = super().judge(images)
        return torch.cat(
            [log_probabilities, torch.tensor([[-20.0, -25.0]]).expand(len(images), -1)], 1
        ), score


def test_the_wrapped_detector_is_wrong_exactly_where_an_image_evades():
    detector, images = FourClasses(), torch.rand(500, *SHAPE)
    evaded = detector.evaded(images)
    assert 20 < evaded.sum() < 480
    differs = (EvasionLogits(detector, 0, False)(images).argmax(1) != 0).numpy() != evaded
    assert differs.sum() <= 1  # one that lies within the safety margin


@pytest.mark.parametrize("name", ["apgd", "apgd_targeted", "fab", "square"])
def test_each_outside_attack_finds_the_evasion_that_exists(name):
    detector, ball = FourClasses(), Ball(CLEAN, EPS, True)
    found = autoattack_part(name, SETTINGS, detector).run(ball, zeros(CLEAN), print).images
    assert detector.evaded(found).tolist() == [True, False, False]
    assert torch.equal(found, ball.stored(found))


def test_a_missing_suite_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchattacks", None)
    with pytest.raises(InputError, match="pip install --no-deps torchattacks"):
        autoattack_part("apgd", SETTINGS, FourClasses())


def test_transferred_examples_follow_the_source_and_are_judged_by_the_detector():
    source = nn.Sequential(nn.Flatten(), nn.Linear(16, 2))
    source[1].weight.data = torch.stack([torch.zeros(16), torch.tensor([1.0] * 8 + [-1.0] * 8)])
    detector, ball = Linear(), Ball(CLEAN, EPS, True)
    found = transfer_attack("twin", source, SETTINGS, detector).run(ball, zeros(CLEAN), print).images
    torch.testing.assert_close(found, halves((151, 59), (111, 9), (151, 149)))
    assert detector.evaded(found).tolist() == [True, False, False]
