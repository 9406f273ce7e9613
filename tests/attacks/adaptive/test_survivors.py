"""The multi-targeted attack, the check for masked gradients, and the grade that follows from them."""

import numpy as np
import pandas as pd
import pytest
import torch

from bater.attacks.adaptive.attack import Attacker, Guides
from bater.attacks.adaptive.methods.selective import Selective
from bater.attacks.adaptive.multi_targeted import MultiTargeted, gradient_agreement, survivors_table
from bater.attacks.adaptive.search import adaptive_table, search
from bater.attacks.ball import Ball
from bater.data.store import EVALUATION, FIT, ImageTable
from bater.detectors.defended import DefendedClassifier
from bater.evaluation.evasion import effort_metrics, evasion_metrics, read_attempts
from bater.models.tensors import to_unit_range
from bater.report.informed import informed
from bater.runtime.calibration import Calibration
from bater.settings import MULTI_TARGETED, AdaptiveSettings, AttackSettings
from tests.attacks.adaptive.tables import tiny_table
from tests.detectors.tiny import CLASSES, SHAPE, build_detector, floats, pictures

EPS = 0.1

pytestmark = pytest.mark.slow


class OneSoftClass(DefendedClassifier):
    """Class k's logit is pixel k, less k / 10. Only answers of class 0 and of `soft` pass the alarm."""

    classes, device = [str(label) for label in range(10)], torch.device("cpu")
    calibration = Calibration(np.linspace(-1, 0, 19), 0.05)

    def __init__(self, soft):
        self.passing = torch.tensor([0, soft])

    def judge(self, images):
        log_probabilities = (20 * images.flatten(1)[:, :10] - torch.arange(10) / 10).log_softmax(1)
        return log_probabilities, torch.where(
            torch.isin(log_probabilities.argmax(1), self.passing), -1.0, 1.0
        )


@pytest.mark.parametrize("soft", [4, 9])
def test_it_finds_the_one_class_to_hide_in_that_the_first_attacks_never_aim_at(soft):
    detector, ball, labels = (
        OneSoftClass(soft),
        Ball(torch.full((2, 1, 4, 4), 0.5), EPS),
        torch.zeros(2).long(),
    )
    attacker = Attacker(detector, Guides(ball.clean[:0], labels[:0]), AdaptiveSettings(long_steps=30))
    torch.manual_seed(0)
    assert detector.scan(search(Selective, attacker, ball, labels).images).flagged.all()
    found = MultiTargeted(attacker, ball, labels).run(lambda step: None).images
    assert detector.scan(found).label.tolist() == [soft, soft]
    assert (found - ball.clean).abs().max() <= EPS + 1e-6


MASKS = {
    "detached": lambda score, images: score(images).detach(),
    "rounded": lambda score, images: score((images * 16).round() / 16),
    "shattered": lambda score, images: score(images + torch.sin(3e4 * images) / 1e3),
    "reversed": lambda score, images: 2 * score(images).detach() - score(images),
}


class Bars(DefendedClassifier):
    """A class's logit is the brightness of its bar. The score is how far the last rows are from a key."""

    classes, device = CLASSES, torch.device("cpu")
    calibration = Calibration(np.linspace(-1, 0, 19), 0.05)

    def __init__(self, mask=None, reachable=True):
        self.mask, self.slack = mask or (lambda score, images: score(images)), 0.02 if reachable else -1
        self.key = 0.5 + EPS * torch.tensor([1, -1, -1, 1] * 16).view(4, 16) * 0.9

    def judge(self, images):
        images = to_unit_range(images, self.device)
        logits = 40 * images[:, 0, :12].reshape(len(images), 3, -1).mean(2)
        return logits.log_softmax(1), self.mask(self._score, images)

    def _score(self, images):
        return (images[:, 0, 12:] - self.key).abs().mean((1, 2)) - self.slack


def attacked(detector, folder, settings):
    """The metrics of every adaptive attack on 40 grey images, whose own bar is a little brighter."""
    labels = np.arange(50) % 3
    pixels = np.full((50, *SHAPE), 128, np.uint8)
    for label in range(3):
        pixels[labels == label, :, 4 * label : 4 * label + 4] += 10
    clean = tiny_table(folder / "clean", pixels, labels, [FIT] * 10 + [EVALUATION] * 40)
    tables, shared = {name: folder / name for name in settings.attacks}, AttackSettings(eps=EPS)
    for name, path in tables.items():
        adaptive_table(name, settings, shared, detector, clean, 0, path)
    survivors_table(tables, settings, shared, detector, clean, 0, folder / MULTI_TARGETED)
    scores = pd.DataFrame({"source": range(50), "label": labels, "predicted": labels, "score": -1.0})
    attempts = read_attempts(tables | {MULTI_TARGETED: folder / MULTI_TARGETED})
    adaptive = evasion_metrics(attempts, scores.assign(set="clean", flagged=False, linf=0.0), EPS, 10, 0)
    return {"adaptive": adaptive, "effort": effort_metrics(settings, 3)}


ENOUGH = AdaptiveSettings(restarts=2, queries=50)


def test_a_detector_that_cannot_be_evaded_earns_a_good_grade(tmp_path):
    metrics = attacked(Bars(reachable=False), tmp_path, ENOUGH)
    assert (metrics["adaptive"]["evasion"], informed(metrics, False).grade) == (0, "good")


def test_one_that_can_be_is_evaded_and_leaves_no_survivors(tmp_path):
    metrics = attacked(Bars(), tmp_path, ENOUGH)
    assert (metrics["adaptive"]["evasion"], informed(metrics, False).grade) == (1, "bad")
    assert len(ImageTable(tmp_path / MULTI_TARGETED)) == 0


@pytest.mark.parametrize("mask", MASKS)
def test_the_same_with_masked_gradients_fools_the_attacks_and_gets_no_good_grade(mask, tmp_path):
    metrics = attacked(Bars(MASKS[mask]), tmp_path, ENOUGH)
    found = informed(metrics, False)
    assert metrics["adaptive"]["evasion_high"] < 0.2
    assert (found.grade, "masked" in found.answer) == ("unknown", True)


def test_three_steps_and_one_restart_get_no_good_grade(tmp_path):
    metrics = attacked(Bars(reachable=False), tmp_path, AdaptiveSettings(steps=3, restarts=1, queries=50))
    found = informed(metrics, False)
    assert (metrics["adaptive"]["evasion"], found.grade) == (0, "unknown")
    assert "Raise adaptive.steps to 30 and adaptive.restarts to 2" in found.answer


@pytest.mark.parametrize("method", ["bater", "combined"])
def test_the_gradients_of_real_detectors_agree_with_small_changes(method):
    torch.manual_seed(0)
    agreement = gradient_agreement(build_detector(method=method), floats(pictures(9)), torch.arange(9) % 3)
    assert agreement.median() > 0.9
