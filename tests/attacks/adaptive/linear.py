"""A detector whose evasion has a closed form: two classes, and a lead and a score that are both linear."""

import numpy as np
import torch

from bater.attacks.adaptive.attack import Attacker, Goal, Guides
from bater.runtime.calibration import Calibration
from bater.runtime.task import SINGLE_LABEL
from bater.settings import AdaptiveSettings

SHAPE = (1, 4, 4)


class Linear:
    """Class 1 leads by the mean of the top half less 0.5. The score is the mean of the whole image less 0.5.

    Within eps, the top half can rise to 0.5 if it lies above 0.5 - eps. The score is then lowest with the
    bottom half at its least, and passes if the bottom half lies below 0.5 + eps.
    """

    task = SINGLE_LABEL

    def __init__(self, scale=1.0, score=lambda mean, lead: mean):
        self.scale, self.score = scale, score
        self.calibration = Calibration(scale * np.linspace(-0.1, 0, 19), 0.05)
        self.observe = lambda images: (self.judge(images)[0], {})
        self.judged = []

    def judge(self, images):
        self.judged.append(images.detach())
        lead = 20 * (images[:, :, :2].mean((1, 2, 3)) - 0.5)
        log_probabilities = torch.stack([torch.zeros_like(lead), lead], 1).log_softmax(1)
        return log_probabilities, self.scale * self.score(images.mean((1, 2, 3)) - 0.5, lead)

    def evaded(self, images):
        log_probabilities, score = self.judge(images)
        return (log_probabilities.argmax(1).numpy() == 1) & ~self.calibration.flagged(score.numpy())


def halves(*pairs):
    """Images from their top and bottom values, of 255."""
    return (torch.tensor(pairs) / 255).repeat_interleave(8, 1).view(-1, *SHAPE)


def zeros(images):
    return torch.zeros(len(images), dtype=torch.int64)


def attacker(detector, **settings):
    guides = Guides(halves((200, 40)), torch.tensor([1]))
    return Attacker(detector, guides, AdaptiveSettings(**{"steps": 40, "queries": 200, **settings}))


def goal(detector, ball):
    return Goal(ball, zeros(ball.clean), detector.judge(ball.clean)[0])
