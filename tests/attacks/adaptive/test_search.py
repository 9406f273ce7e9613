from itertools import product

import numpy as np
import pytest
import torch

from bater.attacks.adaptive.attack import Attack
from bater.attacks.adaptive.methods import ATTACKS, attack_named
from bater.attacks.adaptive.search import search
from bater.attacks.ball import Ball
from tests.attacks.adaptive.linear import Linear, attacker, halves, zeros

EPS = 30 / 255
STRONG = [name for name in ATTACKS.names() if name != "joint"]
PAIRS = list(product([80, 94, 101, 120], [60, 140, 151, 161, 200]))


def attacked(name, detector, images, rounded=True, **settings):
    return search(
        attack_named(name), attacker(detector, **settings), Ball(images, EPS, rounded), zeros(images)
    )


@pytest.mark.parametrize("name", STRONG)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_it_evades_exactly_where_that_is_possible_at_any_scale_of_the_score(name, scale):
    detector = Linear(scale)
    best = attacked(name, detector, halves(*PAIRS), restarts=1)
    possible = [top + 30 > 127.5 and bottom - 30 < 127.5 for top, bottom in PAIRS]
    assert detector.evaded(best.images).tolist() == possible


@pytest.mark.parametrize("name", STRONG)
def test_it_finds_a_narrow_band_of_accepted_margins(name):
    detector = Linear(score=lambda mean, lead: (lead - 1.2).abs() - 0.1)
    best = attacked(name, detector, halves((117, 50), (120, 90), (125, 200)), restarts=1)
    assert detector.evaded(best.images).all()


@pytest.mark.parametrize("name", STRONG)
def test_a_score_without_gradients_does_not_stop_it(name):
    detector = Linear(score=lambda mean, lead: torch.where(lead > 1.7, -1.0, 1.0))
    assert detector.evaded(attacked(name, detector, halves((122, 50)), restarts=1).images).all()


@pytest.mark.parametrize("name", ATTACKS.names())
@pytest.mark.parametrize("rounded", [True, False])
def test_every_judged_image_could_be_sent_and_the_steps_are_counted(name, rounded):
    detector, image = Linear(score=lambda mean, lead: mean + 9), halves((120, 245))
    attacked(name, detector, image, rounded, steps=4, queries=6, restarts=3)
    judged = torch.cat(detector.judged)
    if name == "matching":  # it also observes its guide, which lies outside
        judged = judged[judged[:, 0, 3, 3] != 40 / 255]
    else:
        assert len(judged) == 1 + 3 * (6 if name == "gradient_free" else 4)
    assert 0 < (judged - image).abs().max() <= EPS + 1e-6
    assert judged.max() <= 1
    if rounded:
        assert torch.equal(judged, (judged * 255).round() / 255)


@pytest.mark.parametrize("name", ATTACKS.names())
def test_a_broken_score_spoils_no_image(name):
    detector = Linear(score=lambda mean, lead: (mean - 9).sqrt())
    assert attacked(name, detector, halves((120, 90)), steps=5, queries=5).images.isfinite().all()


def test_the_loop_keeps_the_right_iterate_and_drops_what_has_evaded():
    # For each image: the clean one, then two runs of two steps.
    script = [
        [(130, 100), (0, 0), (0, 0), (0, 0), (0, 0)],  # a clean mistake that passes
        [(100, 100), (110, 100), (140, 200), (140, 90), (140, 10)],  # evades in the second run
        [(100, 100), (140, 220), (140, 180), (140, 200), (100, 10)],  # always flagged when it is wrong
        [(100, 101), (90, 100), (80, 100), (70, 100), (60, 100)],  # never wrong
    ]
    paths = torch.stack([halves(*pairs) for pairs in script])

    class Scripted(Attack):
        def __init__(self, attacker, goal, run):
            super().__init__(attacker, goal, run)
            self.path = paths[1:, 1 + 2 * run :]
            self.point = self.path[:, 0]

        def step(self, seen, progress):
            return self.path[:, 1]

    detector = Linear()
    best = search(Scripted, attacker(detector, steps=2, restarts=2), Ball(paths[:, 0], 1, True), zeros(paths))
    assert best.steps.tolist() == [0, 3, 2, 4]
    np.testing.assert_array_equal(best.images, paths[range(4), [0, 3, 2, 4]])
    assert [len(images) for images in detector.judged] == [4, 3, 3, 3, 2]


def test_a_score_on_the_very_threshold_does_not_end_the_search():
    detector = Linear(score=lambda mean, lead: 0 * mean - 1e-7)
    best = attacked("selective", detector, halves((120, 90)), steps=10, restarts=1)
    assert len(detector.judged) == 11
    assert detector.evaded(best.images).all()
