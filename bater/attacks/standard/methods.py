"""FGSM, PGD and C&W. Each returns an image for every input, and leaves it to the deployed model to judge."""

from abc import ABC, abstractmethod
from functools import partial

import foolbox
import torch

from bater.attacks.budget import usable_budget
from bater.attacks.standard.finishing import FinishingPgd
from bater.attacks.standard.stretch import stretch_to_hold
from bater.attacks.standard.target import AttackTarget, to_8_bits
from bater.networks.bayesian import BayesianNetwork
from bater.settings import AttackSettings, CwSettings, FgsmSettings, PgdSettings


def keep_source_if_black(images: torch.Tensor, attacked: torch.Tensor) -> torch.Tensor:
    """Where it finds nothing, Foolbox returns a black image, which the network may well misclassify."""
    found_nothing = (attacked == 0).flatten(1).all(1)
    return torch.where(found_nothing.view(-1, 1, 1, 1), images, attacked)


class Attack(ABC):
    # Whether the attack looks for the smallest change, which rounding afterwards would undo.
    minimises = False

    def __init__(self, draws: int, images: int, round_to_8_bits: bool) -> None:
        self.draws = draws
        self.images = images
        self.round_to_8_bits = round_to_8_bits

    def __call__(self, network: BayesianNetwork, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        target = AttackTarget(network, self.draws, sees_8_bits=self.minimises and self.round_to_8_bits)
        model = foolbox.PyTorchModel(target, bounds=(0, 1), device=network.device)
        attacked = self.perturb(model, images, labels).detach().clamp(0, 1)
        return to_8_bits(attacked) if self.round_to_8_bits else attacked

    @abstractmethod
    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Use Foolbox's `run`. Calling an attack adds its own verdict, from one more random draw."""


class BoundedAttack(Attack):
    def __init__(
        self,
        method: foolbox.attacks.base.FixedEpsilonAttack,
        own: FgsmSettings | PgdSettings,
        shared: AttackSettings,
    ) -> None:
        super().__init__(own.draws, own.images, shared.round_to_8_bits)
        self.method = method
        self.eps = usable_budget(shared.eps, shared.round_to_8_bits)

    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if self.eps == 0:
            return images
        return self.method.run(model, images, labels, epsilon=self.eps).clamp(
            images - self.eps, images + self.eps
        )


class CarliniWagner(Attack):
    minimises = True

    def __init__(self, own: CwSettings, round_to_8_bits: bool) -> None:
        super().__init__(own.draws, own.images, round_to_8_bits)
        self.hold = own.hold
        self.method = foolbox.attacks.L2CarliniWagnerAttack(
            binary_search_steps=own.searches,
            steps=own.steps,
            stepsize=own.step_size,
            confidence=own.confidence,
            initial_const=own.initial_const,
            abort_early=False,  # it takes one noisy rise of the batch's loss for convergence
        )

    def __call__(self, network: BayesianNetwork, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        attacked = super().__call__(network, images, labels)
        if network.spec.mode != "bayesian" or not self.hold:
            return attacked
        return stretch_to_hold(network, images, attacked, labels, self.hold, self.round_to_8_bits)

    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return keep_source_if_black(images, self.method.run(model, images, labels))


def make_attack(name: str, settings: AttackSettings) -> Attack:
    if name == "fgsm":
        return BoundedAttack(foolbox.attacks.LinfFastGradientAttack(), settings.fgsm, settings)
    if name == "pgd":
        # Left alone, Foolbox steps by eps / 30.
        own = settings.pgd
        kind = partial(FinishingPgd, own.stop_below) if own.stop_below else foolbox.attacks.LinfPGD
        return BoundedAttack(kind(rel_stepsize=own.relative_step, steps=own.steps), own, settings)
    if name == "cw":
        return CarliniWagner(settings.cw, settings.round_to_8_bits)
    raise ValueError(f"No attack is called {name!r}.")
