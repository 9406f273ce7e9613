"""The base class of attacks as people send them, and the JPEG round trip that some of them must survive."""

from abc import abstractmethod
from collections.abc import Callable

import foolbox
import numpy as np
import torch

from bater.attacks.ball import Ball, as_stored
from bater.attacks.pgd import ascend
from bater.attacks.standard.attack import Attack
from bater.core.errors import InputError
from bater.data.corruptions import jpeg
from bater.models.margins import log_odds
from bater.models.tensors import to_unit_range
from bater.settings import AttackSettings

Render = Callable[[torch.Tensor], torch.Tensor]


class BudgetedAttack(Attack):
    """An entry of attack.extra that takes `eps`, and `steps` under its options."""

    steps = 10

    def __init__(self, name: str, settings: AttackSettings, others: torch.Tensor) -> None:
        super().__init__(name, settings, others)
        own, key = settings.extra[name], f"attack.extra.{name}"
        if own.eps is None or own.eps > 1:
            raise InputError(f"{key}.eps: {own.method} needs a budget above 0 and at most 1.")
        steps = own.options.get("steps", self.steps)
        if own.options.keys() - {"steps"} or type(steps) is not int or steps < 1:
            raise InputError(f"{key}.options: {own.method} takes only steps, a whole number from 1.")
        self.eps, self.steps = own.eps, steps


class RenderedAttack(BudgetedAttack):
    """PGD on values from which the image is made, such as a coarse grid of colours or a patch."""

    @abstractmethod
    def prepare(self, images: torch.Tensor) -> tuple[Ball, Render]:
        """Return the values that may be chosen, and the function from them to the attacked images.

        Where that function is random, each step sees a new draw, and so does the result.
        """

    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        ball, render = self.prepare(images)

        def doubt(values: torch.Tensor) -> torch.Tensor:
            return -log_odds(model(render(values).clamp(0, 1)), labels)

        return render(ascend(doubt, ball, ball.random(), self.steps))


def through_jpeg(images: torch.Tensor, quality: float) -> torch.Tensor:
    """Save the images as JPEG and read them again. The gradient passes as if nothing had changed."""
    files = as_stored(images.detach().clamp(0, 1), True)
    read = np.stack([jpeg(image, quality, np.random.default_rng(0)) for image in files])
    return to_unit_range(read, images.device) + (images - images.detach())
