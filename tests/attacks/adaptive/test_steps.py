import numpy as np
import pytest
import torch

from bater.attacks.adaptive.attack import Goal, Guides, Judgement
from bater.attacks.adaptive.methods.joint import Joint
from bater.attacks.adaptive.methods.matching import Matching
from bater.attacks.adaptive.methods.orthogonal import Orthogonal
from bater.attacks.adaptive.methods.selective import Selective
from bater.attacks.ball import Ball
from tests.attacks.adaptive.linear import SHAPE, Linear, attacker, goal, halves


def begin(kind, images, run=0, eps=0.1, **settings):
    detector = Linear()
    return kind(attacker(detector, **settings), goal(detector, Ball(images, eps, False)), run)


def judged(images):
    images = images.clone().requires_grad_()
    return Judgement.of(Linear(), images)


@pytest.mark.parametrize("weight", [1.0, 100.0])
def test_joint_takes_a_signed_step_on_the_weighted_sum(weight):
    image = halves((120, 100))
    attack = begin(Joint, image, steps=25, joint_weight=weight)
    attack.point = image
    fooling = -20 / 8 * torch.sigmoid(torch.tensor(20 * (120 / 255 - 0.5)))
    hiding = weight / 16 * torch.sigmoid(torch.tensor(110 / 255 - 0.5))
    expected = -0.01 * torch.stack([fooling + hiding, hiding]).sign().repeat_interleave(8)
    np.testing.assert_allclose((attack.step(judged(image), 0) - image).flatten(), expected, atol=1e-6)


def test_orthogonal_removes_only_the_part_that_harms_the_other_loss():
    images, wrong = torch.rand(40, *SHAPE, requires_grad=True), torch.arange(40) % 2 == 0
    fool, hide = torch.randn(2, 40, 16).double()
    losses = ((images.flatten(1) * slope).sum(1) for slope in (fool, 1e4 * hide))
    found = begin(Orthogonal, images.detach()).direction(images, *losses, wrong, 0).flatten(1).double()
    for direction, to_fool, to_hide, is_wrong in zip(found, fool, hide, wrong, strict=True):
        active, other = (to_hide, to_fool) if is_wrong else (to_fool, to_hide)
        helpful = max(0, float(active @ other / active.norm()))
        assert float(direction @ other) == pytest.approx(helpful, abs=1e-5)
        assert direction @ active > 0


def test_matching_steps_toward_the_guides_logits_whatever_the_score():
    image = halves((230, 100))  # misclassified, and its logits lie beyond the guide's
    attack = begin(Matching, image)
    attack.point = image
    change = attack.step(judged(image), 0) - image
    assert (change[:, :, :2] < 0).all()
    assert (change[:, :, 2:] == 0).all()


def test_each_run_takes_the_next_most_probable_wrong_class():
    ball = Ball(halves((100, 100)), 0.1, True)
    four = Goal(ball, torch.tensor([1]), torch.tensor([[0.1, 0.3, 0.4, 0.2]]).log())
    assert [int(Selective(attacker(Linear()), four, run).target) for run in range(4)] == [2, 3, 0, 2]


def test_guides_are_the_nearest_of_their_class_by_what_lies_outside_the_ball():
    guides, ball = (
        Guides(torch.rand(30, *SHAPE), torch.arange(30) % 3),
        Ball(torch.rand(9, *SHAPE), 0.2, False),
    )
    classes, places = torch.arange(9) % 3, []
    for among in (1, 3):
        for clean, label, found in zip(ball.clean, classes, guides.near(ball, classes, among), strict=True):
            ranked = sorted(guides.images[label::3], key=lambda g: ((g - clean).abs() - 0.2).relu().sum())
            places.append([torch.equal(found, guide) for guide in ranked].index(True))
    assert set(places[:9]) == {0}
    assert set(places[9:]) == {0, 1, 2}


@pytest.mark.parametrize("count", [0, 2])
def test_without_a_guide_of_the_class_the_start_is_random(count):
    guides, ball = Guides(torch.ones(count, *SHAPE), torch.zeros(count)), Ball(halves((99, 99)), 0.1, False)
    assert 0 < (guides.near(ball, torch.tensor([1]), 1) - ball.clean).abs().max() <= 0.1
