"""The L2 attack of Carlini and Wagner (arXiv 1608.04644)."""

import foolbox
import torch

from bater.attacks.standard.attack import Attack, keep_source_if_black
from bater.attacks.standard.stretch import stretch_to_hold
from bater.models.bayesian import BayesianNetwork
from bater.settings import AttackSettings


class CarliniWagner(Attack):
    """Runs Foolbox's C&W, then enlarges each change until it fools the share `attack.cw.hold` of draws."""

    minimises = True

    def __init__(self, name: str, settings: AttackSettings, others: torch.Tensor) -> None:
        super().__init__(name, settings, others)
        own = settings.cw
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
        return stretch_to_hold(
            network, network.task, images, attacked, labels, self.hold, self.round_to_8_bits
        )

    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return keep_source_if_black(images, self.method.run(model, images, labels))


ATTACK = CarliniWagner
