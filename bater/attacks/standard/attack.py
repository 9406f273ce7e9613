"""What an attack on the classifier must provide, and the wrapper that all of them share."""

from abc import ABC, abstractmethod

import foolbox
import torch

from bater.attacks.budget import usable_budget
from bater.attacks.gradients import per_image
from bater.attacks.rounding import to_8_bits
from bater.attacks.standard.target import AttackTarget
from bater.networks.bayesian import BayesianNetwork
from bater.settings import AttackSettings


class Attack(ABC):
    """Returns an image for every input. Whether it fools the deployed model is decided later.

    `name` is fgsm, pgd, cw or a key of attack.extra, and `settings.of(name)` holds the attack's own values.
    `others` are clean images of the fitting split, for an attack that starts from one of another class.
    """

    # Whether the attack looks for the smallest change, which rounding afterwards would undo.
    minimises = False

    def __init__(self, name: str, settings: AttackSettings, others: torch.Tensor) -> None:
        self.name, self.others = name, others
        self.draws, self.round_to_8_bits = settings.of(name).draws, settings.round_to_8_bits

    def __call__(self, network: BayesianNetwork, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """The result of `perturb`, clipped to [0, 1] and rounded as the settings ask."""
        target = AttackTarget(network, self.draws, self.minimises and self.round_to_8_bits)
        model = foolbox.PyTorchModel(target, bounds=(0, 1), device=network.device)
        attacked = self.perturb(model, images, labels).detach().clamp(0, 1)
        return to_8_bits(attacked) if self.round_to_8_bits else attacked

    @abstractmethod
    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Attacked copies of `images`, N x C x H x W in [0, 1], within the attack's own budget.

        `model(images)` gives differentiable log probabilities, averaged over fresh weight draws. With a
        Foolbox attack, use its `run`: calling it adds its own verdict, from one more random draw.
        """


class LinfAttack(Attack):
    """A Foolbox attack within the L-inf budget `attack.eps`. A subclass sets `method`."""

    method: foolbox.attacks.base.FixedEpsilonAttack

    def __init__(self, name: str, settings: AttackSettings, others: torch.Tensor) -> None:
        super().__init__(name, settings, others)
        self.eps = usable_budget(settings.eps, settings.round_to_8_bits)

    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if self.eps == 0:
            return images
        attacked = self.method.run(model, images, labels, epsilon=self.eps)
        return attacked.clamp(images - self.eps, images + self.eps)


def keep_source_if_black(images: torch.Tensor, attacked: torch.Tensor) -> torch.Tensor:
    """`attacked`, with the clean image in place of each all-black one.

    Where it finds nothing, Foolbox returns a black image, which the network may well misclassify.
    """
    return torch.where(per_image((attacked == 0).flatten(1).all(1)), images, attacked)
